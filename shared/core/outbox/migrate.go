package outbox

import (
	"context"
	"regexp"
	"slices"
	"strconv"

	"github.com/waypost/waypost/shared/core/inbox"
	"github.com/waypost/waypost/shared/store"
)

// answeredGone matches the errors with which a 410 is recorded.
var answeredGone = regexp.MustCompile(`answered (HTTP )?410\b`)

// ResumeParked redrives every watcher that is parked for another reason than a
// 410. Format 1 parked them after any eight failures. It can run twice.
func ResumeParked(ctx context.Context, inboxes *inbox.Inboxes) error {
	all, err := List(ctx, inboxes.Store)
	if err != nil {
		return err
	}
	stays := func(d Delivery) bool { return d.State != Parked || answeredGone.MatchString(d.Error) }
	_, err = Redrive(ctx, inboxes, slices.DeleteFunc(all, stays))
	return err
}

// rerouteLimit bounds what Reroute moves before it records its progress.
var rerouteLimit = store.Limit{Entries: 50, Bytes: 1 << 20}

// rerouted marks an entry as copied to another queue, by a hash of its first queue
// and position, as long as the entry.
const rerouted = store.Kind[store.Raw]("rerouted#")

// Reroute moves all that waits for a watcher to other queues, in order. An entry
// for which to returns false is passed over. The watcher stays, and pushes
// whatever is appended later. It can be cut short, and run twice at once.
func (w Watcher) Reroute(ctx context.Context, inboxes *inbox.Inboxes, to func(store.Entry) (store.Target, bool)) error {
	for more := true; more; {
		err := store.Retry(ctx, func() (err error) {
			more, err = w.reroutePage(ctx, inboxes, to)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w Watcher) reroutePage(ctx context.Context, inboxes *inbox.Inboxes, to func(store.Entry) (store.Target, bool)) (moved bool, _ error) {
	ready, err := w.readyRow(ctx, inboxes)
	if err != nil || !ready.behind {
		return false, err
	}
	page, err := inboxes.ReadWatched(ctx, w.Inbox, ready.row.After, rerouteLimit)
	if err != nil || len(page.Entries) == 0 {
		return false, err
	}
	for _, entry := range page.Entries {
		target, wanted := to(entry)
		if !wanted {
			continue
		}
		receipt := store.NewRecord(rerouted.Hashed(w.Inbox, strconv.FormatUint(entry.Seq, 10)), nil, entry.Expires)
		err := inboxes.Store.Commit(ctx, store.Change{Append: &store.Append{
			Receipt: receipt, Message: entry.Message, Accepted: entry.Accepted, Expires: entry.Expires, Targets: []store.Target{target},
		}})
		if _, copiedBefore := store.Failed(err); err != nil && !copiedBefore {
			return false, err
		}
	}
	// A crash here leaves the page in both places, and the next run finds the receipts.
	ready.row.After, ready.row.Through = page.Next, 0
	return true, inboxes.Store.Commit(ctx, ready.change())
}
