package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waypost/waypost/shared/bridge/mcp"
	"github.com/waypost/waypost/shared/client"
)

func init() { commands = append(commands, newMCPCommand) }

func newMCPCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Give an LLM agent a mailbox, as an MCP server",
		Long: "Serve the Model Context Protocol on standard input and output, with tools to send, ask, read, reply and find agents.\n" +
			"A message is shown until the model replies to it or acknowledges it. An agent named by --as is registered at first use.",
		Example: `  {"mcpServers": {"waypost": {"command": "waypost", "args": ["mcp", "--as", "planner"]}}}`,
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	s := newSession(cmd)
	s.addAgentFlag(cmd)
	s.addCredentialFlag(cmd)
	files := cmd.Flags().String("files", "", "the folder that the tools may send files from and save them in (default: they touch no file)")
	_ = cmd.MarkFlagDirname("files") // fails only for an unknown flag
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, err := expandHome(*files)
		if err != nil {
			return err
		}
		keys, _ := client.DefaultFolder() // without a folder there are no keys to protect
		letHeapGrow(400)                  // it keeps little, and a long message makes much garbage
		return mcp.Serve(cmd.Context(), mcp.Config{
			In: cmd.InOrStdin(), Out: cmd.OutOrStdout(), Version: version(),
			Open: s.openOrRegister, Hint: hintFor, Files: dir, Keys: string(keys),
		})
	}
	return cmd
}

// expandHome reads a leading ~, since a host starts the command without a shell.
func expandHome(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(filepath.ToSlash(path), "~/") {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", usageError("%s: %w", path, err)
	}
	return filepath.Join(home, path[1:]), nil
}

// openOrRegister connects, and returns the chosen agent, which it registers if need be.
func (s *session) openOrRegister(ctx context.Context) (_ *client.Agent, isNew bool, _ error) {
	if err := s.connect(ctx, false); err != nil {
		return nil, false, err
	}
	name, err := s.agentName()
	if err != nil {
		return nil, false, err
	}
	_, err = s.load(name)
	isNew = errors.Is(err, client.ErrNotRegistered)
	agent, err := s.register(ctx, name)
	return agent, isNew, err
}
