package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/waypost/waypost/shared/bridge/a2a"
	"github.com/waypost/waypost/shared/client"
)

func init() { commands = append(commands, newA2ACommand) }

const (
	a2aTokenVariable      = "WAYPOST_A2A_TOKEN"
	a2aAgentTokenVariable = "WAYPOST_A2A_AGENT_TOKEN"
	defaultA2AHost        = "127.0.0.1"
	defaultA2APort        = "8241"
)

// bridging is one run of waypost a2a.
type bridging struct {
	listen, agentURL, tasks string
	flags                   workFlags
}

func newA2ACommand() *cobra.Command {
	var b bridging
	cmd := &cobra.Command{
		Use:   "a2a",
		Short: "Carry the A2A protocol over the mailbox",
		Long: "With --listen, show every agent of the deployment to A2A clients, at /agents/NAME/. They act as this agent,\n" +
			"and need the bearer token in " + a2aTokenVariable + ", or the one that is made and printed at the start.\n\n" +
			"With --agent, give this agent's messages to an A2A agent, which may be offline. Replicas share the work.\n" +
			"If that agent wants a bearer token, put it in " + a2aAgentTokenVariable + ".\n\n" +
			"With neither, it listens on " + listenAddress("") + ". An agent named by --as is registered at first use.",
		Example: "  waypost a2a --as planner --listen 8241\n  waypost a2a --as travel --agent http://localhost:9999",
		Args:    cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	s := newSession(cmd)
	s.addAgentFlag(cmd)
	s.addCredentialFlag(cmd)
	cmd.Flags().StringVar(&b.listen, "listen", "", "where to serve A2A clients: a port on loopback, or HOST:PORT")
	cmd.Flags().StringVar(&b.tasks, "tasks", "", "the folder for the listener's tasks (default: one in WAYPOST_HOME)")
	cmd.Flags().StringVar(&b.agentURL, "agent", "", "the URL of the A2A agent that answers this agent's messages, or of its card")
	b.flags.add(cmd, "tasks", 16)
	return s.runs(cmd, b.run)
}

func (b *bridging) run(cmd *cobra.Command, _ []string, s *session) error {
	options, err := b.flags.options(cmd)
	if err != nil {
		return err
	}
	upstream, err := parseAgentURL(b.agentURL)
	if err != nil {
		return err
	}
	name, err := s.agentName()
	if err != nil {
		return err
	}
	agent, err := s.register(cmd.Context(), name)
	if err != nil {
		return err
	}
	halves, ctx := errgroup.WithContext(cmd.Context())
	if upstream != nil {
		halves.Go(func() error { return forwardToA2A(ctx, cmd, agent, upstream, options) })
	}
	if upstream == nil || b.listen != "" {
		halves.Go(func() error { return b.serve(ctx, cmd, agent) })
	}
	return halves.Wait()
}

// parseAgentURL returns nil for no text. An address without a scheme means HTTP.
func parseAgentURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, nil
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, usageError("--agent takes a URL such as http://localhost:9999")
	}
	return parsed, nil
}

// listenAddress completes an address that lacks its host or its port.
func listenAddress(address string) string {
	address = strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(address), "http://"), "/")
	isPortAlone := strings.Trim(address, "0123456789") == ""
	if isPortAlone {
		address = ":" + address
	}
	given := url.URL{Host: address}
	return net.JoinHostPort(cmp.Or(given.Hostname(), defaultA2AHost), cmp.Or(given.Port(), defaultA2APort))
}

func forwardToA2A(ctx context.Context, cmd *cobra.Command, agent *client.Agent, upstream *url.URL, options client.WorkOptions) error {
	return a2a.Forward(ctx, a2a.ForwardConfig{
		Agent: agent, URL: upstream, Token: strings.TrimSpace(os.Getenv(a2aAgentTokenVariable)),
		Work:      options,
		OnConnect: func() { warn(cmd, "the messages of %s go to %s", agent.Name(), upstream.Redacted()) },
	})
}

func (b *bridging) serve(ctx context.Context, cmd *cobra.Command, agent *client.Agent) error {
	folder, err := b.taskFolder(agent)
	if err != nil {
		return err
	}
	socket, err := net.Listen("tcp", listenAddress(b.listen))
	if err != nil {
		return withHint(err, "choose a free port, or HOST:PORT, with --listen")
	}
	defer socket.Close()
	chosen := strings.TrimSpace(os.Getenv(a2aTokenVariable))
	token := cmp.Or(chosen, rand.Text())
	listener, err := a2a.OpenListener(ctx, a2a.ListenerConfig{
		Agent: agent, Token: token, Folder: folder, OnError: func(err error) { warn(cmd, "%v", err) },
	})
	if err != nil {
		return withHint(err, "--tasks chooses another folder")
	}
	fmt.Fprintf(cmd.OutOrStdout(), "A2A clients act as %s at http://%s/agents/NAME/\n", agent.Name(), socket.Addr())
	if chosen == "" {
		fmt.Fprintf(cmd.OutOrStdout(), "Their bearer token is %s (set %s to keep one across restarts)\n", token, a2aTokenVariable)
	}
	return listener.Serve(ctx, socket)
}

// taskFolder has the agent's ID in its name, so no two agents or deployments share one.
func (b *bridging) taskFolder(agent *client.Agent) (string, error) {
	if b.tasks != "" {
		return filepath.Join(b.tasks, agent.Entry().ID), nil
	}
	home, err := client.DefaultFolder()
	if err != nil {
		return "", withHint(err, "choose a folder for the tasks with --tasks")
	}
	return filepath.Join(string(home), "a2a", agent.Entry().ID), nil
}
