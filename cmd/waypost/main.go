// Command waypost is Waypost's embedded server, its client and its operator's tool.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

// commands holds the top-level commands. Each file adds its own.
var commands []func() *cobra.Command

func main() {
	letHeapGrow(200) // most commands then end before the first collection
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(execute(ctx, newRootCommand()))
}

// letHeapGrow sets the percentage by which the heap grows between collections, unless
// the user has. The first collection comes at that percentage of 4 MiB.
func letHeapGrow(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "waypost",
		Short: "A mailbox and router for AI agents",
		Example: "  waypost serve &\n  waypost register alice\n  waypost register bob\n" +
			"  waypost send --as alice --to bob hello\n  waypost listen --as bob",
		Version: version(), SilenceUsage: true, SilenceErrors: true,
	}
	root.PersistentFlags().Bool(jsonFlag, false, "print JSON, one value a line")
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

// release is set by `make dist`. Other builds take the module's version.
var release string

func version() string {
	if release != "" {
		return release
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

// execute runs a command line, explains any failure, and returns the exit code.
func execute(ctx context.Context, root *cobra.Command) int {
	started := false
	onRun(root, func() { started = true })
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case !started:
		err = exitWith(exitUsage, withHint(err, "see `%s --help`", cmd.CommandPath()))
	}
	explain(cmd, err)
	return exitCode(err)
}

// onRun calls mark when a command gets past the checks of its flags and arguments.
func onRun(cmd *cobra.Command, mark func()) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			mark()
			return run(cmd, args)
		}
	} else if cmd.HasParent() && cmd.HasSubCommands() {
		// Left alone, cobra answers a misspelled subcommand with help and success.
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unknown command %q for %q", args[0], cmd.CommandPath())
			}
			return cmd.Help()
		}
	}
	for _, sub := range cmd.Commands() {
		onRun(sub, mark)
	}
}

// needs checks that a command has an argument, and otherwise says what is missing.
func needs(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("give %s", what)
		}
		return nil
	}
}
