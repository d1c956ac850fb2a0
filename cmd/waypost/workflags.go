package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/waypost/waypost/shared/client"
)

// workFlags are those of a command that claims messages.
type workFlags struct {
	parallel     int
	lease, grace *daysFlag
}

// add takes the command's own word for what runs, such as "commands".
func (f *workFlags) add(cmd *cobra.Command, jobs string, parallel int) {
	cmd.Flags().IntVar(&f.parallel, "parallel", parallel, "how many "+jobs+" to run at once")
	f.lease = addDaysFlag(cmd, "lease", "60s", "how soon a message comes back if this process dies; "+jobs+" may run for longer")
	f.grace = addDaysFlag(cmd, "grace", "20s", "how long running "+jobs+" may go on after a signal to stop")
}

func (f *workFlags) options(cmd *cobra.Command) (client.WorkOptions, error) {
	if f.parallel < 1 || f.lease.Duration == 0 {
		return client.WorkOptions{}, usageError("--parallel and --lease must be above zero")
	}
	return client.WorkOptions{
		Parallel: f.parallel, Lease: f.lease.Std(), Grace: cmp.Or(f.grace.Std(), -1),
		OnError: func(message client.Message, err error) { warnOfJob(cmd, message, err) },
	}, nil
}

func warnOfJob(cmd *cobra.Command, message client.Message, err error) {
	switch {
	case message.Ref == "":
		warn(cmd, "%v", err)
	case errors.Is(err, client.ErrPermanent):
		warn(cmd, "%s: %v; `waypost retry %s` has it tried again", message.Ref, err, message.Ref)
	default:
		warn(cmd, "%s, attempt %d: %v", message.Ref, message.Attempt, err)
	}
}
