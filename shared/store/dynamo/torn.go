package dynamo

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/waypost/waypost/shared/store"
)

// endSends ends the wide sends of a restored table. It first gives up those that
// are torn: they lack part of a transaction for good. That frees their inboxes for
// the whole ones, which may be waiting behind them, and are never given up.
func (s *Store) endSends(ctx context.Context, ids []string) error {
	if err := forEachSend(ctx, ids, s.giveUpIfTorn); err != nil {
		return err
	}
	return forEachSend(ctx, ids, func(ctx context.Context, id string) error {
		return retryContended(ctx, wideRetryWindow, func() error { return s.await(ctx, id, finishKey(id)) })
	})
}

func forEachSend(ctx context.Context, ids []string, do func(context.Context, string) error) error {
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for _, id := range ids {
		group.Go(func() error { return do(ctx, id) })
	}
	return group.Wait()
}

func (s *Store) giveUpIfTorn(ctx context.Context, id string) error {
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
