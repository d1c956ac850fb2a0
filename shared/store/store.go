// Package store is the contract between Waypost's protocols and its two
// backends, DynamoDB and SQLite. A store holds records, which are small values
// under conditional writes, and inboxes, which are dense sequences of messages.
//
// A backend knows no domain rule. It keeps these promises:
//
//   - A commit is atomic, serializable and durable before it returns nil.
//   - Every read sees each commit that returned before the read began.
//   - One total order of appends explains the order of every inbox.
//   - Expiry is logical: a record or entry past its time is absent for reads
//     and for conditions, whether or not its space has been reclaimed. A
//     backend that doubts its clock keeps entries longer, never shorter.
package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/waypost/waypost/shared/base/overload"
)

// Records is the part of a Store that features use. They read inboxes through
// package inbox.
type Records interface {
	// Get reads one record. An absent record has its Key and nothing else.
	Get(ctx context.Context, key Key) (Record, error)

	// Snapshot reads up to MaxWrites records as of one moment, in the order of
	// keys. Successive Gets may see part of a commit in flight; Snapshot cannot.
	Snapshot(ctx context.Context, keys ...Key) ([]Record, error)

	// GetMany is Get for any number of distinct keys, in their order.
	GetMany(ctx context.Context, keys []Key) ([]Record, error)

	// List reads up to limit records of a partition whose Sort is above after,
	// in byte order. Fewer than limit means that there are no more. It may see
	// part of a commit in flight.
	List(ctx context.Context, partition, after string, limit int) ([]Record, error)

	// Commit applies the whole change or none of it. It returns a
	// *ConditionError, ErrMoved or ErrBusy only when nothing was applied.
	Commit(ctx context.Context, change Change) error
}

// Store is implemented by each backend. An error other than those this package
// declares is a storage fault; after one, a commit may or may not have applied.
type Store interface {
	Records
	Scanner

	// Receipt reads the receipt of an append. A receipt is returned only once
	// every target can read the message, and reported absent only if no append
	// with that key has committed within its lifetime.
	Receipt(ctx context.Context, key Key) (Record, error)

	// Inbox reads an inbox's head and gate. A missing inbox is the zero Inbox,
	// unless Skip has given it a floor.
	Inbox(ctx context.Context, name string) (Inbox, error)

	// Heads reads the heads of any number of distinct inboxes, each at its own
	// moment. It is for figures that are shown to people: a head may count an
	// unfinished append, and is zero for a missing inbox.
	Heads(ctx context.Context, inboxes []string) ([]uint64, error)

	// Read returns the entries that follow position after.
	Read(ctx context.Context, inbox string, after uint64, limit Limit) (Page, error)

	// Wait returns nil once the inbox's head may be above after, or ctx's
	// error. No append is missed, whether it commits before or during the call.
	Wait(ctx context.Context, inbox string, after uint64) error

	// Finish completes the append that left the outbox row of FinishWatcher
	// with this key, and removes the row. A missing row is not an error.
	Finish(ctx context.Context, row Key) error

	// Recover ends every append that restored data holds unfinished, so that no head
	// moves by itself afterwards. It comes before any other use of that data, with
	// no other writer running, and is safe to repeat.
	Recover(ctx context.Context) error

	// Skip raises the head of every inbox whose name has the prefix to at least
	// floor, leaving a gap. That goes for missing inboxes too, which read as
	// being at the floor and start there. It is for restores, with no other
	// writer running, and is safe to repeat.
	Skip(ctx context.Context, prefix string, floor uint64) error
}

// Change is one atomic commit. No key or inbox appears in it twice. If one change
// puts a record and the next names that version, their appends reach each shared
// inbox in that order. A record that a wide append only checks may change before
// the append has finished.
type Change struct {
	Writes []Write
	Edits  []Edit
	Append *Append
	// Batch, in place of Append, holds several appends, which reach each inbox in
	// this order. Their targets do not Create. A backend refuses with ErrTooLarge a
	// batch that one of its transactions cannot hold.
	Batch []Append
}

// Appends returns the change's Append or its Batch.
func (c *Change) Appends() []Append {
	if c.Append != nil {
		return []Append{*c.Append}
	}
	return c.Batch
}

// Limits that every backend can meet, and that each enforces with ErrTooLarge.
const (
	// MaxWrites bounds a change's Writes and Edits together.
	MaxWrites = 50
	// MaxValueBytes bounds a record's value, and an appended message.
	MaxValueBytes = 380_000
	// MaxChangeBytes bounds the values, gates and message of a change together.
	MaxChangeBytes = 3 << 20
	// MaxKeyBytes bounds each half of a key, and an inbox's name and one of its
	// watchers together.
	MaxKeyBytes = 1000
	// MaxBatch bounds the appends of one change.
	MaxBatch = 128
	// MaxTargets bounds the inboxes of one append.
	MaxTargets = 1024
	// MaxWatchers bounds the watchers armed on one inbox.
	MaxWatchers = 16
	// MaxGateBytes bounds an inbox's gate.
	MaxGateBytes = 16 << 10
)

var (
	// ErrBusy means that conflicts or throttling outlasted the backend's
	// retries.
	ErrBusy = overload.New("store is busy")
	// ErrMoved means that a Watch named a position that is not the inbox's head.
	ErrMoved = errors.New("inbox has moved")
	// ErrTooLarge means that a change breaks one of the limits above.
	ErrTooLarge = errors.New("change is too large to store")
)

// ConditionError names a write or receipt whose condition failed. Other
// conditions of the same change may have failed too.
type ConditionError struct{ Key Key }

func (e *ConditionError) Error() string {
	return fmt.Sprintf("condition failed on %q", e.Key.Partition)
}

// Failed returns the key whose condition failed, if err is a *ConditionError.
func Failed(err error) (Key, bool) {
	if failed, ok := errors.AsType[*ConditionError](err); ok {
		return failed.Key, true
	}
	return Key{}, false
}

// Validate holds a change to the limits. Backends call it before any work.
func (c *Change) Validate() error {
	if len(c.Writes)+len(c.Edits) > MaxWrites || len(c.Batch) > MaxBatch {
		return ErrTooLarge
	}
	size := 0
	for i := range c.Writes {
		if !c.Writes[i].fits() {
			return ErrTooLarge
		}
		size += len(c.Writes[i].Value)
	}
	for _, e := range c.Edits {
		if len(e.Inbox)+len(e.Watcher) > MaxKeyBytes || len(e.Gate) > MaxGateBytes {
			return ErrTooLarge
		}
		size += len(e.Gate)
	}
	for _, a := range c.Appends() {
		if !a.fits() {
			return ErrTooLarge
		}
		size += len(a.Receipt.Value) + len(a.Message)
	}
	if size > MaxChangeBytes {
		return ErrTooLarge
	}
	return nil
}

func (a *Append) fits() bool {
	for _, t := range a.Targets {
		if len(t.Inbox)+len(t.Watcher) > MaxKeyBytes {
			return false
		}
	}
	return a.Receipt.fits() && len(a.Message) <= MaxValueBytes && len(a.Targets) <= MaxTargets
}
