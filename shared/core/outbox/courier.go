// Package outbox pushes the entries of inboxes to recipients, at least once and
// in order, on Lambda and in the embedded server.
//
// Every push is the work of a Watcher that follows an inbox. A watcher is in
// one of three states: armed on the inbox, behind and so holding an outbox row,
// or parked by its recipient. An append turns the first into the second
// inside the send's own commit. The Worker then leases the row, hands the
// entries to the watcher's Courier, and arms the watcher again when it has
// caught up.
package outbox

import (
	"context"

	"github.com/waypost/waypost/shared/core/inbox"
	"github.com/waypost/waypost/shared/store"
)

// Courier carries the entries of one kind of watcher.
type Courier struct {
	// Kind is the part of its watchers' names before any colon.
	Kind string
	// Policy says what a batch that keeps failing does to the entries behind it.
	Policy Policy
	// Limit bounds a batch. The zero value means one entry, as SetAside does.
	Limit store.Limit
	// Deliver makes one attempt, within AttemptTimeout, and returns nil once
	// the recipient has the whole batch. An error spends an attempt and is
	// shown to the operator; the errors in failure.go change that.
	// One watcher's calls never overlap, but a batch can come twice.
	Deliver func(context.Context, *Batch) error
	// Record, if set, returns writes that commit together with the outcome of
	// an attempt. They have no conditions, and there are fewer than 40.
	Record func(Outcome) []store.Write
	// HeadOnly is for a recipient that needs to know only that its inbox has
	// grown. Its batches run up to the head and have no entries.
	HeadOnly bool
	// Overlaps lets one watcher's calls overlap, which saves a lease and a
	// transaction. It is for a push that does no harm twice, with no Record and no
	// Watcher.Schedule, and whose watcher ends only by ErrStopped.
	Overlaps bool
}

// Policy says what becomes of a batch that keeps failing.
type Policy uint8

const (
	// SetAside gives a message a fixed number of attempts. Then it keeps it whole
	// in a dead letter, past the inbox's retention, and goes on to the next.
	SetAside Policy = iota
	// Park is for recipients that need a sequence without holes. It holds back
	// what follows, and keeps trying until the entries expire. Only a 410 parks
	// the watcher, until it is redriven.
	Park
)

// Batch is a run of entries for one recipient.
type Batch struct {
	Watcher Watcher
	Entries []store.Entry
	// Gap is set when the entries before these expired before they were pushed.
	// The operator is told by a dead letter. Under Park, so is the courier, even
	// if no entry follows.
	Gap bool
	// Opening is what the watcher was started with. It comes first and alone.
	Opening []byte
	// Doubtful is set when a worker that held the row's lease left no record of
	// how it fared, so the recipient may have this batch already.
	Doubtful bool
	// After and Through are the positions before the batch and at its end.
	After, Through uint64
	// Failures counts the attempts at this batch so far.
	Failures int
	// Peer is for Deliver to set, before anything can fail: the recipient's
	// host, with any port, by which an operator finds an outage's dead letters.
	Peer string

	// most is the largest batch that the recipient takes, if Cut has said.
	most int
}

var oneEntry = store.Limit{Entries: 1, Bytes: store.MaxValueBytes}

// Cut is for Deliver to call before it pushes: it leaves all but the first n
// entries for later batches.
func (b *Batch) Cut(n int) {
	if len(b.Entries) > n {
		b.Entries, b.Through = b.Entries[:n], b.Entries[n-1].Seq
	}
}

// Bound is Cut for a recipient that never takes more than n entries, so that
// later batches are read no larger.
func (b *Batch) Bound(n int) {
	b.most = n
	b.Cut(n)
}

// Fill reads what follows b.After in the watcher's inbox, and returns the head.
func (b *Batch) Fill(ctx context.Context, inboxes *inbox.Inboxes, limit store.Limit, headOnly bool) (head uint64, err error) {
	if headOnly {
		head, err := inboxes.WatchedHead(ctx, b.Watcher.Inbox)
		b.Through = max(b.After, head)
		return head, err
	}
	page, err := inboxes.ReadWatched(ctx, b.Watcher.Inbox, b.After, limit)
	b.Entries, b.Gap, b.Through = page.Entries, page.Gap, page.Next
	return page.Head, err
}

// State is where a delivery stands.
type State string

// The states. An Outcome has one of the first three.
const (
	Delivered State = "delivered"
	Retrying  State = "retrying"
	Dead      State = "dead"
	Pending   State = "pending"  // not yet tried
	Paused    State = "paused"   // see ErrPaused
	Parked    State = "parked"   // stopped by a 410, and holding back what follows
	Redriven  State = "redriven" // dead, and waiting to be tried again
	Expired   State = "expired"  // gone from the inbox before it was pushed
)

// Outcome is the result of one attempt.
type Outcome struct {
	*Batch
	State State
	// Attempts includes this one.
	Attempts int
	// Err is what Deliver returned.
	Err error
}
