package dynamo

import (
	"context"
	"errors"

	"github.com/waypost/waypost/shared/store"
)

// Recover implements store.Store. It first gives up the wide sends that are torn,
// which means that they lack part of a transaction for good. That frees their
// inboxes for the whole sends, which may be waiting behind them. A whole send is
// never given up.
func (s *Store) Recover(ctx context.Context) error {
	ids, err := s.namesUnder(ctx, progressPrefix)
	if err != nil {
		return err
	}
	if err := inParallel(ids, func(id string) error { return s.giveUpIfTorn(ctx, id) }); err != nil {
		return err
	}
	return inParallel(ids, func(id string) error {
		return retryContended(ctx, wideRetryWindow, func() error { return s.await(ctx, id, finishKey(id)) })
	})
}

func (s *Store) giveUpIfTorn(ctx context.Context, id string) error {
	// The retries outlast a throttle, or the last write of a restore that was cut
	// short. They end in ErrBusy whatever the cause, so the last check tells which.
	var lastCheck error
	err := retryContended(ctx, retryWindow, func() error {
		lastCheck = s.checkWhole(ctx, id)
		return lastCheck
	})
	if !errors.Is(lastCheck, errHalfVisible) {
		return err
	}
	writes := []store.Write{store.Delete(progressKey(id))}
	for part := range maxPlanParts {
		writes = append(writes, store.Delete(planKey(id, part)))
	}
	return store.Apply(ctx, s, writes...)
}

// checkWhole returns errHalfVisible unless a send's progress, plan and counters agree.
func (s *Store) checkWhole(ctx context.Context, id string) error {
	it, err := s.get(ctx, progressKey(id))
	if err != nil {
		return err
	}
	p := it.progress(id)
	if err := s.confirm(ctx, p.landed); err != nil {
		return err
	}
	if p.parts == 0 {
		return nil
	}
	plan, err := s.readPlan(ctx, p)
	if err != nil {
		return err
	}
	counters, err := s.getAll(ctx, counterKeys(plan[p.next:]))
	if err != nil {
		return err
	}
	for _, counter := range counters {
		if counter.text(attrHolder) == id {
			return errHalfVisible // a leg that the progress does not record
		}
	}
	return nil
}
