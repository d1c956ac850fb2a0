package features

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/waypost/waypost/shared/store"
)

// A restore takes messages from the backup. Who may do what it takes from the data
// that it replaces, so that it undoes nothing which took access away.

// Access is something that lets somebody in or keeps them out, in a restore's report.
type Access struct {
	// Kind is "agent", "document", "group", "lists", "secret" or "webhook".
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
}

// Replaced is the data that a restore replaces.
type Replaced struct {
	// Services is nil if there is none that can be read.
	*Services
	// Later says that it went on from where the backup was made. Otherwise what it
	// lacks may never have been in it, and only its agents are carried over.
	Later bool
	// Whole is false if it is known to have lost its last changes.
	Whole bool
}

// Carrying is one feature's work of carrying over. It is safe for concurrent use.
type Carrying struct {
	From *Services
	// Who is the operator, for the audit trail.
	Who string
	report
	shutOut report
}

// report gathers the lines of a restore's report from several goroutines.
type report struct {
	mu    sync.Mutex
	lines []Access
}

func (r *report) add(kind, subject, detail string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, Access{kind, subject, detail})
}

func (r *report) sorted() []Access {
	return slices.SortedFunc(slices.Values(r.lines), func(a, b Access) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Detail, b.Detail))
	})
}

// Carried is the outcome of CarryOver.
type Carried struct {
	// Kept differs from the backup, because it was carried over.
	Kept []Access
	// ShutOut names the suspended and revoked agents in Kept.
	ShutOut []string
	// Unchecked is in force, and may have been changed since the backup.
	Unchecked []Access
	// Failure says why some of the replaced data could not be carried over.
	Failure error
}

// CarryOver runs that step of every feature, on a restored store that nothing else
// is writing to. The replaced data may be the very thing that is broken, so a
// feature that fails holds up no other. It can run twice.
func (s *Services) CarryOver(ctx context.Context, from Replaced, who string) (Carried, error) {
	var failure error
	var unchecked report
	carrying := &Carrying{From: from.Services, Who: who}
	for _, feature := range All() {
		if feature.CarryOver == nil {
			continue
		}
		checked := from.Services != nil && (from.Later || feature.CarriesFromAnyTime)
		if checked {
			err := feature.CarryOver(ctx, s, carrying)
			failure, checked = cmp.Or(failure, err), err == nil
		}
		if checked && from.Later && from.Whole {
			continue
		}
		// Damage in the backup leaves the list short, and is no reason not to restore it.
		failure = cmp.Or(failure, feature.ListAccess(ctx, s, unchecked.add))
	}
	if from.Services != nil && from.Later {
		failure = cmp.Or(failure, s.copyCarriedKinds(ctx, from.Store))
	}
	carried := Carried{Kept: carrying.sorted(), Unchecked: unchecked.sorted(), Failure: failure}
	for _, agent := range carrying.shutOut.sorted() {
		carried.ShutOut = append(carried.ShutOut, agent.Subject)
	}
	carried.ShutOut = slices.Compact(carried.ShutOut)
	return carried, ctx.Err()
}

func (s *Services) copyCarriedKinds(ctx context.Context, from store.Scanner) error {
	var kinds []string
	for _, feature := range All() {
		if feature.CarriedKinds != nil {
			kinds = append(kinds, feature.CarriedKinds()...)
		}
	}
	var writes []store.Write
	readErr := from.Scan(ctx, kinds, func(record store.Record) error {
		writes = append(writes, record.Copy())
		return nil
	})
	commits := slices.Collect(slices.Chunk(writes, store.MaxChangeBytes/store.MaxValueBytes))
	writeErr := forEach(commits, func(some []store.Write) error { return store.Apply(ctx, s.Store, some...) })
	return errors.Join(readErr, writeErr)
}

// RepairWatchers restarts the watchers that half a transaction has left silent, and
// returns how many there were. It comes before AfterRestore moves the inboxes' heads.
func (s *Services) RepairWatchers(ctx context.Context) (repaired int, _ error) {
	armed, err := s.Store.Armed(ctx)
	if err != nil {
		return 0, err
	}
	inboxes := slices.Collect(maps.Keys(armed))
	for _, feature := range All() {
		if feature.Watchers == nil {
			continue
		}
		watchers, err := feature.Watchers(ctx, s, inboxes)
		if err != nil {
			return repaired, err
		}
		for _, w := range watchers {
			if slices.Contains(armed[w.Inbox], w.Name) {
				continue
			}
			wasSilent, err := w.Repair(ctx, s.Inboxes)
			if err := unlessDamaged(err); err != nil {
				return repaired, err
			}
			if wasSilent {
				repaired++
			}
		}
	}
	return repaired, nil
}

// unlessDamaged lets a restore go past a record that whoever uses it is told about.
func unlessDamaged(err error) error {
	if _, damaged := errors.AsType[*store.DamagedError](err); damaged {
		return nil
	}
	return err
}
