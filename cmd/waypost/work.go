package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/waypost/waypost/shared/client"
)

func init() { commands = append(commands, newWorkCommand) }

// working is one run of waypost work.
type working struct {
	flags            workFlags
	maxTime          *daysFlag
	replies, passKey bool
	replyType        string

	cmd     *cobra.Command
	agent   *client.Agent
	command []string
	// environment is what every job inherits.
	environment []string
	// printing keeps the output of parallel jobs apart.
	printing sync.Mutex
	ending   *workStop
	// hasRun is set once the command has been started for some message.
	hasRun atomic.Bool
}

func newWorkCommand() *cobra.Command {
	var w working
	cmd := acting(&cobra.Command{
		Use:   "work -- COMMAND [ARGUMENT...]",
		Short: "Run a command for each message",
		Long: "Run COMMAND for each message, with the body on standard input. Any number of replicas share the messages.\n\n" +
			"  Exit 0     acknowledges the message. What it printed is the reply, if the sender wants one.\n" +
			"  Exit 65    fails the message for good.\n" +
			"  Any other  has it tried again, 8 times in all.\n\n" +
			"The rest of the message is in variables such as WAYPOST_FROM, WAYPOST_THREAD and WAYPOST_REF. Its files are in the\n" +
			"folder $WAYPOST_FILES, and those that the command puts in $WAYPOST_REPLY_FILES go with the reply.",
		Example: "  waypost work --as shouter -- tr a-z A-Z\n  waypost work --as reviewer --parallel 4 -- ./review.sh",
		Args:    needs("the command to run, after --"),
	}, w.run)
	cmd.Flags().SetInterspersed(false)
	w.flags.add(cmd, "commands", 1)
	cmd.Flags().BoolVar(&w.replies, "replies", false, "also take answers, which otherwise stay unread for whoever asked")
	cmd.Flags().BoolVar(&w.passKey, "pass-key", false, "give the command WAYPOST_KEY and WAYPOST_URL, so that it can act as the agent")
	cmd.Flags().StringVar(&w.replyType, "type", "", "the media type of the replies")
	w.maxTime = addDaysFlag(cmd, "max-time", "", "stop a command that has run for this long, and try its message again")
	return cmd
}

func (w *working) run(cmd *cobra.Command, args []string, s *session) error {
	options, err := w.flags.options(cmd)
	if err != nil {
		return err
	}
	options.Replies = w.replies
	// A mistyped command would otherwise spend the attempts of every message.
	if _, err := exec.LookPath(args[0]); err != nil {
		return withHint(exitWith(exitUsage, err), "the command does not go through a shell; for a pipeline, write -- sh -c '…'")
	}
	w.cmd, w.agent, w.command = cmd, s.agent, args
	w.environment = slices.DeleteFunc(os.Environ(), isSecretVariable)
	if w.passKey {
		w.environment = append(w.environment,
			client.KeyVariable+"="+s.agent.ExportKey(), client.URLVariable+"="+s.server.URL(), "WAYPOST_AGENT="+s.agent.Name())
	}
	if isTerminal(cmd.ErrOrStderr()) {
		warn(cmd, "%s is waiting for work; Ctrl-C stops it", s.agent.Name())
	}
	ending, release := watchSignals(cmd.Context())
	defer release()
	w.ending = ending
	err = s.agent.Work(ending.stopped, w.handle, options)
	return cmp.Or(ending.outcome(), err)
}

func isSecretVariable(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	secrets := []string{client.KeyVariable, credentialVariable, webhookSecretVariable, a2aTokenVariable, a2aAgentTokenVariable}
	return slices.Contains(secrets, strings.ToUpper(name))
}

func (w *working) handle(ctx context.Context, message client.Message) (client.Reply, error) {
	ctx, release := w.ending.abortable(ctx)
	defer release()
	folders := &jobFolders{}
	reply := client.Reply{ContentType: w.replyType, Done: folders.remove}
	if err := folders.prepare(ctx, w.agent, message); err != nil {
		return reply, cmp.Or(context.Cause(ctx), err)
	}
	printed, err := w.runCommand(ctx, message, folders)
	defer printed.remove()
	if !message.WantsReply {
		return reply, cmp.Or(w.show(printed), err)
	}
	if err != nil {
		return reply, err
	}
	reply.Body = printed.kept
	reply.Files, err = folders.replyFiles()
	return reply, err
}

func (w *working) runCommand(ctx context.Context, message client.Message, folders *jobFolders) (*jobOutput, error) {
	if w.maxTime.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, w.maxTime.Std(), fmt.Errorf("the command ran for over %v", w.maxTime))
		defer cancel()
	}
	printed, err := runJob(ctx, w.command, slices.Concat(w.environment, variablesOf(message, folders)), message, w.cmd.ErrOrStderr())
	// One that has run before may only be in the middle of being replaced.
	if errors.Is(err, errNotStarted) && !w.hasRun.Load() {
		return printed, w.ending.quit(withHint(exitWith(exitUsage, err), "a script starts with a line such as #!/bin/sh, and has Unix line ends"))
	}
	w.hasRun.Store(true)
	return printed, err
}

// show passes on what a command printed that is no reply. It may be the job's only
// result, so a worker that cannot write it stops.
func (w *working) show(printed *jobOutput) error {
	if len(printed.kept) == 0 {
		return nil
	}
	w.printing.Lock()
	defer w.printing.Unlock()
	if err := printed.writeTo(w.cmd.OutOrStdout()); err != nil {
		return w.ending.quit(err)
	}
	return nil
}
