package outbox

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/waypost/waypost/shared/core/inbox"
	"github.com/waypost/waypost/shared/store"
)

// Delivery describes a watcher that is behind, or a dead letter.
type Delivery struct {
	ID string `json:"id"`
	Watcher
	State State  `json:"state"`
	Peer  string `json:"peer,omitempty"`
	// It concerns the entries after position After, up to Through if that is known.
	After    uint64 `json:"after"`
	Through  uint64 `json:"through,omitzero"`
	Attempts int    `json:"attempts"`
	Error    string `json:"error,omitempty"`
	// HoldsBack is set for a batch that is retried until it expires.
	HoldsBack bool `json:"holdsBack,omitzero"`
	// Since is when the watcher fell behind, or the dead letter was made.
	Since time.Time `json:"since,omitzero"`
	// Due is when the next attempt is made.
	Due time.Time `json:"due,omitzero"`
}

// letters holds the dead letters, listed by ID, until they are redriven or dropped.
const letters = store.Kind[Delivery]("dead#")

// letterMessages holds the message of a dead letter, by its ID, as long as the letter. It
// is apart so that a listing reads no message.
const letterMessages = store.Kind[store.Raw]("deadmessage#")

func letterKey(id string) store.Key  { return letters.Listed(id) }
func messageKey(id string) store.Key { return letterMessages.Key(id) }

func (w Watcher) letterID(seq uint64) string { return w.id() + "-" + strconv.FormatUint(seq, 10) }

func eraseLetter(id string) []store.Write {
	return []store.Write{store.Delete(letterKey(id)), store.Delete(messageKey(id))}
}

// List returns every watcher that is behind and every dead letter, each
// recipient's together and in order.
func List(ctx context.Context, s store.Store) ([]Delivery, error) {
	var all []Delivery
	redriven := map[string]bool{}
	err := eachRow(ctx, s, func(record store.Record) error {
		w := watcherOf(record.Key)
		r, err := decodeRow(record)
		if r.scheduled() {
			return nil
		}
		described := r.describe(w)
		if err != nil && w.Name != store.FinishWatcher {
			described.Error = errorText(err)
		}
		for _, seq := range r.Redriven {
			redriven[w.letterID(seq)] = true
		}
		all = append(all, described)
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = store.Each(ctx, s, letters.Partition(), func(record store.Record) error {
		letter, err := letters.Decode(record)
		if err != nil { // it hides no other, and can be dropped
			letter = Delivery{ID: record.Key.Sort, State: Expired, Error: errorText(err)}
		}
		if redriven[letter.ID] {
			letter.State = Redriven
		}
		all = append(all, letter)
		return nil
	})
	slices.SortFunc(all, func(a, b Delivery) int {
		return cmp.Or(cmp.Compare(a.Inbox, b.Inbox), cmp.Compare(a.Name, b.Name), cmp.Compare(a.After, b.After))
	})
	return all, err
}

// Message returns the message that a dead letter holds, or else the first that
// a delivery is waiting to push. It is nil if there is none.
func Message(ctx context.Context, s store.Store, d Delivery) ([]byte, error) {
	if d.State == Dead || d.State == Redriven {
		record, err := s.Get(ctx, messageKey(d.ID))
		return record.Value, err
	}
	page, err := s.Read(ctx, d.Inbox, d.After, oneEntry)
	if err != nil || page.Gap || len(page.Entries) == 0 {
		return nil, err
	}
	return page.Entries[0].Message, nil
}

// Redrive gives deliveries from List a fresh set of attempts, starting now.
// Messages that were set aside go out in their first order, ahead of any that
// still wait for the same recipient. It returns those it could act on.
func Redrive(ctx context.Context, inboxes *inbox.Inboxes, deliveries []Delivery) ([]Delivery, error) {
	byWatcher := map[Watcher][]Delivery{}
	var watchers []Watcher
	for _, delivery := range deliveries {
		if delivery.State == Expired || delivery.Name == store.FinishWatcher {
			continue
		}
		if byWatcher[delivery.Watcher] == nil {
			watchers = append(watchers, delivery.Watcher)
		}
		byWatcher[delivery.Watcher] = append(byWatcher[delivery.Watcher], delivery)
	}
	var done []Delivery
	for _, w := range watchers {
		var setAside []uint64
		for _, delivery := range byWatcher[w] {
			if delivery.State == Dead {
				setAside = append(setAside, delivery.Through)
			}
		}
		if err := store.Retry(ctx, func() error { return w.revive(ctx, inboxes, setAside) }); err != nil {
			return done, err
		}
		done = append(done, byWatcher[w]...)
	}
	return done, nil
}

// revive makes a watcher's row ready, in one commit, whichever state it is in.
func (w Watcher) revive(ctx context.Context, inboxes *inbox.Inboxes, setAside []uint64) error {
	ready, err := w.readyRow(ctx, inboxes)
	if err != nil {
		return err
	}
	if !ready.behind && len(setAside) == 0 {
		return nil // it has caught up, or was stopped
	}
	ready.row.Redriven = slices.Compact(slices.Sorted(slices.Values(append(ready.row.Redriven, setAside...))))
	return inboxes.Store.Commit(ctx, ready.change())
}

// revival is a row with a fresh set of attempts, and what it replaces.
type revival struct {
	watcher        Watcher
	row            row
	record, parked store.Record
	// behind is set if the watcher has a row or is parked.
	behind bool
}

func (w Watcher) readyRow(ctx context.Context, inboxes *inbox.Inboxes) (*revival, error) {
	head, err := inboxes.WatchedHead(ctx, w.Inbox) // first, as in Status
	if err != nil {
		return nil, err
	}
	records, err := inboxes.Store.Snapshot(ctx, w.Key(), letterKey(w.id()))
	if err != nil {
		return nil, err
	}
	v := &revival{watcher: w, record: records[0], parked: records[1], behind: records[0].Found() || records[1].Found()}
	v.row = row{After: head, Since: inboxes.Now().UnixMilli()}
	switch {
	case v.parked.Found():
		letter, err := letters.Decode(v.parked)
		v.row.After, v.row.Through = letter.After, letter.Through
		return v, err
	case v.record.Found():
		v.row, err = decodeRow(v.record)
		v.row.retryState = retryState{Through: v.row.Through}
	}
	return v, err
}

func (v *revival) change() store.Change {
	change := store.Change{Writes: []store.Write{v.row.over(v.record)}}
	if v.parked.Found() {
		change.Writes = append(change.Writes, v.parked.Remove())
	}
	if !v.behind {
		change.Edits = []store.Edit{v.watcher.unwatch()}
	}
	return change
}
