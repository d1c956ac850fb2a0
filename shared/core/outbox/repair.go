package outbox

import (
	"context"
	"strings"

	"github.com/waypost/waypost/shared/core/inbox"
	"github.com/waypost/waypost/shared/store"
)

// lookBack is more entries than an inbox on DynamoDB takes in the second or so over
// which a table that was restored to a point in time can be inconsistent.
const lookBack = 100

// Repair restarts a watcher that is not armed, unless it has a row or is parked.
// Half a transaction leaves it so, and it would push nothing ever again. Its
// position is lost, so it pushes the last entries again. Nothing else may be writing.
func (w Watcher) Repair(ctx context.Context, inboxes *inbox.Inboxes) (repaired bool, _ error) {
	status, err := w.Status(ctx, inboxes)
	if err != nil || status.State != Delivered {
		return false, err
	}
	head := status.After
	page, err := inboxes.ReadWatched(ctx, w.Inbox, head-min(head, lookBack), store.Limit{Entries: 1})
	if err != nil {
		return false, err
	}
	if len(page.Entries) == 0 {
		return true, inboxes.Store.Commit(ctx, w.Arm(head))
	}
	return true, store.Apply(ctx, inboxes.Store, w.Start(page.Entries[0].Seq-1, nil, inboxes.Now()))
}

// Arm returns the change that makes a new watcher wait at its inbox's head.
func (w Watcher) Arm(head uint64) store.Change {
	return store.Change{Edits: []store.Edit{{Op: store.Watch, Inbox: w.Inbox, Watcher: w.Name, Head: head}}}
}

// QueueWatchers returns the watchers of those inboxes that are a courier's queues.
func QueueWatchers(courier string, inboxes []string) (watchers []Watcher) {
	for _, name := range inboxes {
		if strings.HasPrefix(name, courier+":") {
			watchers = append(watchers, Watcher{Inbox: name, Name: courier})
		}
	}
	return watchers
}
