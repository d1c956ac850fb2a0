package inbox

import (
	"context"
	"errors"
	"time"

	"github.com/waypost/waypost/shared/base/budget"
	"github.com/waypost/waypost/shared/store"
)

// Head returns the position of the last message that an owner was ever sent.
func (b *Inboxes) Head(ctx context.Context, owner Owner) (uint64, error) {
	return b.WatchedHead(ctx, owner.Inbox())
}

// WatchedHead is Head for a watcher, whose inbox may be a queue and have no owner.
func (b *Inboxes) WatchedHead(ctx context.Context, inbox string) (uint64, error) {
	box, err := b.Store.Inbox(ctx, inbox)
	return box.Head, err
}

// ReadWatched is Read for a watcher. It waits for no caller's share of memory, since
// no request does the reading.
func (b *Inboxes) ReadWatched(ctx context.Context, inbox string, after uint64, limit store.Limit) (store.Page, error) {
	return b.Store.Read(ctx, inbox, after, limit)
}

// Heads is store.Store.Heads for the inboxes of some owners.
func (b *Inboxes) Heads(ctx context.Context, owners []Owner) ([]uint64, error) {
	names := make([]string, len(owners))
	for i, owner := range owners {
		names[i] = owner.Inbox()
	}
	return b.Store.Heads(ctx, names)
}

// Read returns the messages that follow a position, without waiting for more.
func (b *Inboxes) Read(ctx context.Context, owner Owner, after uint64, limit store.Limit) (store.Page, error) {
	claim := budget.From(ctx)
	if err := claim.ExpectPage(ctx); err != nil {
		return store.Page{}, err
	}
	page, err := b.Store.Read(ctx, owner.Inbox(), after, limit)
	size := 0
	for _, entry := range page.Entries {
		size += len(entry.Message)
	}
	claim.Grow(size * pageSwell)
	return page, err
}

// pageSwell is the memory that a byte of a page takes on its way into an answer.
const pageSwell = 4

// Wait returns once there may be a message after a position. It takes no slot,
// so the caller bounds how many wait.
func (b *Inboxes) Wait(ctx context.Context, owner Owner, after uint64) error {
	return b.Store.Wait(ctx, owner.Inbox(), after)
}

// ErrStopping ends a wait when the process stops. An empty page would say that
// the whole time had passed.
var ErrStopping = errors.New("the server is stopping")

// Await is Read, except that if there is nothing after the position, it takes the
// inbox's waiting slot and waits up to hold for something. It returns at once
// on a gap, or on a position above the head.
func (b *Inboxes) Await(ctx context.Context, owner Owner, after uint64, limit store.Limit, hold time.Duration) (store.Page, error) {
	settled := func(p store.Page) bool { return len(p.Entries) > 0 || p.Gap || p.Head < after }
	page, err := b.Read(ctx, owner, after, limit)
	if err != nil || settled(page) {
		return page, err
	}
	release, err := b.Waiting.Take(ctx, owner.Inbox(), hold)
	if err != nil {
		return page, err
	}
	defer release()
	held, cancel := context.WithTimeout(ctx, hold)
	defer cancel()
	if b.Stopping != nil {
		stop := context.AfterFunc(b.Stopping, cancel)
		defer stop()
	}
	for !settled(page) {
		budget.From(ctx).Park()
		err := b.Wait(held, owner, after)
		if held.Err() != nil && b.Stopping != nil && b.Stopping.Err() != nil {
			return page, ErrStopping
		}
		if held.Err() != nil {
			return page, ctx.Err()
		}
		if err != nil {
			return page, err
		}
		page, err = b.Read(ctx, owner, after, limit)
		if err != nil {
			return page, err
		}
	}
	return page, nil
}
