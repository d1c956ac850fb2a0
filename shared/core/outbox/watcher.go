package outbox

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/waypost/waypost/shared/core/inbox"
	"github.com/waypost/waypost/shared/store"
)

// Watcher follows one inbox for one recipient. A queue that exists only to be
// pushed needs no Start: store.Target makes it together with its watcher.
type Watcher struct {
	Inbox string `json:"inbox"`
	// Name is a courier's Kind, alone or followed by a colon and an ID. It has
	// no space.
	Name string `json:"watcher"`
}

func watcherOf(key store.Key) Watcher {
	watched, name := store.SplitOutboxKey(key)
	return Watcher{watched, name}
}

// Owner is whose inbox the watcher follows. It is zero for a queue.
func (w Watcher) Owner() inbox.Owner { return inbox.OwnerOf(w.Inbox) }

// Kind names the watcher's courier.
func (w Watcher) Kind() string {
	kind, _, _ := strings.Cut(w.Name, ":")
	return kind
}

// Key names the watcher's outbox row.
func (w Watcher) Key() store.Key { return store.OutboxKey(w.Inbox, w.Name) }

// id is a name for the watcher that is short enough to type.
func (w Watcher) id() string {
	sum := sha256.Sum256([]byte(w.Key().Sort))
	return hex.EncodeToString(sum[:10])
}

// Start returns the write that makes a new watcher push an opening, if that is
// not nil, and then what follows a position, which is at most the inbox's head.
// The watcher's name has not been used on this inbox before.
func (w Watcher) Start(after uint64, opening []byte, now time.Time) store.Write {
	r := row{After: after, Since: now.UnixMilli(), Opening: opening}
	return r.over(store.Record{Key: w.Key()})
}

// Schedule returns the write that has a courier called once at a time, with an
// opening, after which it answers ErrStopped. It replaces an earlier one of the
// same watcher. It is no backlog until that time, and is not listed.
func (w Watcher) Schedule(opening []byte, at time.Time) store.Write {
	r := row{Since: at.UnixMilli(), Opening: opening}
	r.Due = r.Since
	write := r.over(store.Record{Key: w.Key()})
	write.If = store.Any
	return write
}

// scheduled reports whether the row is Schedule's, and has had no attempt.
func (r *row) scheduled() bool { return r.Opening != nil && r.Due == r.Since }

// Stop returns the change that ends a watcher in any state. The caller may add
// its own writes. An attempt that is under way still runs to its end.
func (w Watcher) Stop() store.Change {
	return store.Change{
		Writes: []store.Write{store.Delete(w.Key()), store.Delete(letterKey(w.id()))},
		Edits:  []store.Edit{w.unwatch()},
	}
}

func (w Watcher) watch(head uint64) store.Edit {
	return store.Edit{Op: store.Watch, Inbox: w.Inbox, Watcher: w.Name, Head: head}
}

func (w Watcher) unwatch() store.Edit {
	return store.Edit{Op: store.Unwatch, Inbox: w.Inbox, Watcher: w.Name}
}

// Status says how far a watcher that was started has come. Its After is never
// past an entry that has yet to be pushed.
func (w Watcher) Status(ctx context.Context, inboxes *inbox.Inboxes) (Delivery, error) {
	// The head comes first: an append between the two reads then shows as a row.
	head, err := inboxes.WatchedHead(ctx, w.Inbox)
	if err != nil {
		return Delivery{}, err
	}
	records, err := inboxes.Store.Snapshot(ctx, w.Key(), letterKey(w.id()))
	switch {
	case err != nil:
		return Delivery{}, err
	case records[0].Found():
		r, err := decodeRow(records[0])
		return r.describe(w), err
	case records[1].Found():
		return letters.Decode(records[1])
	}
	return Delivery{ID: w.id(), Watcher: w, State: Delivered, After: head}, nil
}

// row is the value of an outbox row. Its times are Unix milliseconds of the
// wall clock, which is the one that runs while a function is frozen.
type row struct {
	After uint64 `json:"after"`
	Since int64  `json:"since"`
	// Redriven lists, in order, the positions of set-aside messages that go out
	// before anything in the inbox.
	Redriven positions `json:"redriven,omitempty"`
	Opening  []byte    `json:"opening,omitempty"`
	// Size, if set, bounds a batch. It is halved when one may have been too large,
	// and grows by one with each that the recipient takes quickly.
	Size int `json:"size,omitzero"`
	// Holder is the worker that has the row until Lease. It stays after that if
	// the worker could not record an attempt.
	Holder string `json:"holder,omitempty"`
	Lease  int64  `json:"lease,omitzero"`
	retryState
}

// positions ascend. They are stored as runs of first and last, because an outage
// is one long run, and the row is written again after each of its messages.
type positions []uint64

func (p positions) MarshalJSON() ([]byte, error) {
	var runs [][2]uint64
	for i, seq := range p {
		if i == 0 || seq != p[i-1]+1 {
			runs = append(runs, [2]uint64{seq})
		}
		runs[len(runs)-1][1] = seq
	}
	return json.Marshal(runs)
}

func (p *positions) UnmarshalJSON(text []byte) error {
	var runs [][2]uint64
	err := json.Unmarshal(text, &runs)
	for _, run := range runs {
		for seq := run[0]; seq <= run[1]; seq++ {
			*p = append(*p, seq)
		}
	}
	return err
}

// retryState is what a row remembers of the batch at its front.
type retryState struct {
	Attempts int    `json:"attempts,omitzero"`
	Error    string `json:"error,omitempty"`
	Peer     string `json:"peer,omitempty"`
	Due      int64  `json:"due,omitzero"`
	Paused   bool   `json:"paused,omitzero"`
	// HoldsBack is set if the batch will never be set aside.
	HoldsBack bool `json:"holdsBack,omitzero"`
	// Through ends the batch, so that a retry sends the same payload.
	Through uint64 `json:"through,omitzero"`
}

func (r *row) over(record store.Record) store.Write {
	return record.Replace(rows.Encode(*r), time.Time{})
}

func (r *row) describe(w Watcher) Delivery {
	d := Delivery{
		ID: w.id(), Watcher: w, State: Pending, Peer: r.Peer, After: r.After, Through: r.Through,
		Attempts: r.Attempts, Error: r.Error, HoldsBack: r.HoldsBack, Since: time.UnixMilli(r.Since).UTC(),
	}
	if r.Due != 0 {
		d.State, d.Due = Retrying, time.UnixMilli(r.Due).UTC()
	}
	if r.Paused {
		d.State = Paused
	}
	return d
}

// rows is store.OutboxRows, with the members that the worker adds.
const rows = store.Kind[row](store.OutboxRows)

func decodeRow(record store.Record) (row, error) { return rows.Decode(record) }
