package webhook

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/waypost/waypost/shared/anp"
	"github.com/waypost/waypost/shared/core/audit"
	"github.com/waypost/waypost/shared/core/inbox"
	"github.com/waypost/waypost/shared/core/outbox"
	"github.com/waypost/waypost/shared/sharness/registry"
	"github.com/waypost/waypost/shared/store"
	"github.com/waypost/waypost/shared/webhook/receiver"
)

// Owners returns every owner that may have a webhook: the agents, with their DIDs,
// and the DIDs of home hosts, which only the audit trail lists.
func (s *Service) Owners(ctx context.Context, agents []*registry.Agent) ([]inbox.Owner, error) {
	owners := map[inbox.Owner]bool{}
	for _, agent := range agents {
		owners[agent.Owner()] = true
		owners[s.DIDs.InboxOf(agent)] = true
	}
	err := audit.Each(ctx, s.Store, time.Time{}, func(e audit.Entry) error {
		if e.Action == receiver.SetMethod && anp.IsDID(e.Subject) {
			owners[s.DIDs.Inbox(e.Subject)] = true
		}
		return nil
	})
	return slices.Collect(maps.Keys(owners)), err
}

// Watcher returns the watcher of an owner's webhook, or nil if it has none.
func (s *Service) Watcher(ctx context.Context, owner inbox.Owner) (*outbox.Watcher, error) {
	record, h, err := hooks.Get(ctx, s.Store, hooks.Key(owner.Inbox()))
	if err != nil || !record.Found() {
		return nil, err
	}
	return &h.Watcher, nil
}

// CarryOver gives an owner in a restored store the webhook that it has in the data
// that is replaced, or none, and reports whether that changed it.
func (s *Service) CarryOver(ctx context.Context, from store.Records, owner inbox.Owner) (changed bool, _ error) {
	key := hooks.Key(owner.Inbox())
	latestRecord, latest, err := hooks.Get(ctx, from, key)
	if err != nil {
		return false, err
	}
	savedRecord, saved, err := hooks.Get(ctx, s.Store, key)
	if err != nil {
		return false, err
	}
	if saved.Registration == latest.Registration {
		return false, nil
	}
	// As when a webhook is set, the new one goes on from where the last had got to.
	change, last := store.Change{}, outbox.Watcher{Inbox: owner.Inbox(), Name: kind}
	if savedRecord.Found() {
		change, last = saved.Watcher.Stop(), saved.Watcher
	}
	if !latestRecord.Found() {
		change.Writes = append(change.Writes, savedRecord.Remove())
		return true, s.Store.Commit(ctx, change)
	}
	status, err := last.Status(ctx, s.Inboxes)
	if err != nil {
		return false, err
	}
	latest.Watcher = newWatcher(owner)
	change.Writes = append(change.Writes, savedRecord.Replace(hooks.Encode(latest), time.Time{}))
	if status.State != outbox.Delivered {
		change.Writes = append(change.Writes, latest.Watcher.Start(status.After, nil, s.Now()))
		return true, s.Store.Commit(ctx, change)
	}
	if err := s.Store.Commit(ctx, change); err != nil {
		return false, err
	}
	// With a row, it would take the jump that a restore leaves in the inbox for lost messages.
	return true, s.Store.Commit(ctx, latest.Watcher.Arm(status.After))
}
