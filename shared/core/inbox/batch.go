package inbox

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/waypost/waypost/shared/base/overload"
	"github.com/waypost/waypost/shared/core/quota"
	"github.com/waypost/waypost/shared/store"
)

// DeliverBatch is Deliver for several sends of one payer, in order and in one
// commit with some writes. Their targets do not Create, and they have no Writes.
//
// It deals with as many of the first sends as one commit can, which is at least
// one, and returns the receipt that is now stored under each of their keys. That
// is an earlier send's receipt if the retry identity was already known, and then
// nothing is committed. The caller sends the rest again.
func (b *Inboxes) DeliverBatch(ctx context.Context, sends []Send, writes ...store.Write) (receipts [][]byte, committed bool, _ error) {
	all := distinctPrefix(sends)
	sends = all
	for {
		err := b.deliverTogether(ctx, sends, writes)
		if err == nil {
			for _, s := range sends {
				receipts = append(receipts, s.Receipt)
			}
			return receipts, true, nil
		}
		failed, _ := store.Failed(err)
		known := slices.IndexFunc(sends, func(s Send) bool { return s.Key == failed })
		tooMuch := errors.Is(err, store.ErrTooLarge) || errors.Is(err, quota.ErrExceeded)
		switch {
		case known == 0:
			receipts, err = b.knownReceipts(ctx, all)
			return receipts, false, err
		case known > 0:
			sends = sends[:known]
		case tooMuch && len(sends) > 1:
			sends = sends[:len(sends)*7/8]
		default:
			return nil, false, err
		}
	}
}

// distinctPrefix cuts the sends before the first that repeats a key.
func distinctPrefix(sends []Send) []Send {
	seen := make(map[store.Key]bool, len(sends))
	for i, s := range sends {
		if seen[s.Key] {
			return sends[:i]
		}
		seen[s.Key] = true
	}
	return sends
}

func (b *Inboxes) deliverTogether(ctx context.Context, sends []Send, writes []store.Write) error {
	if len(sends) == 1 {
		alone := sends[0] // only a send on its own can be wide
		alone.Writes = writes
		return b.Deliver(ctx, alone)
	}
	change, now := store.Change{Writes: writes, Batch: make([]store.Append, len(sends))}, b.Now()
	var weight int64
	for i := range sends {
		change.Batch[i] = sends[i].appendAt(now)
		weight += sends[i].weight()
	}
	refund, err := b.Quotas.Charge(ctx, sends[0].Payer, weight)
	if err != nil {
		return err
	}
	if err := b.Store.Commit(ctx, change); err != nil {
		refund()
		return err
	}
	return nil
}

var errJustExpired = overload.New("an earlier send of this message has just expired")

// knownReceipts returns the receipts of the first sends, up to one that has none.
func (b *Inboxes) knownReceipts(ctx context.Context, sends []Send) (receipts [][]byte, _ error) {
	const readsAtOnce = 16
	records := make([]store.Record, len(sends))
	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
	for i := range sends {
		reads.Go(func() (err error) {
			records[i], err = b.Receipt(ctx, sends[i].Key)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	for _, record := range records {
		if !record.Found() {
			break
		}
		receipts = append(receipts, record.Value)
	}
	if len(receipts) == 0 {
		return nil, errJustExpired
	}
	return receipts, nil
}
