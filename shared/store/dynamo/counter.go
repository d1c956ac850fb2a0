package dynamo

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/waypost/waypost/shared/store"
)

const (
	counterPrefix = "_head#"
	// wantFor is how long narrow sends yield to a wide one that lost a race.
	wantFor = 300 * time.Millisecond
)

// counter is an inbox without its entries. It is rewritten whole, on condition
// that its version is the one read. It never expires.
type counter struct {
	inbox    string
	version  store.Version // zero if the inbox is missing
	head     uint64
	gate     []byte
	watchers []string
	// holder is the wide send that made the last entry. It stays after that
	// send is done, and then means nothing.
	holder string
	wanted int64
}

func counterKey(inbox string) store.Key { return store.Key{Partition: counterPrefix + inbox} }

func (it item) counter(inbox string) counter {
	return counter{
		inbox: inbox, version: it.version(), head: it.position(attrHead), gate: it.bytes(attrGate),
		watchers: strings.FieldsFunc(it.text(attrWatchers), func(r rune) bool { return r == ' ' }),
		holder:   it.text(attrHolder), wanted: it.int(attrWanted),
	}
}

func (s *Store) readCounter(ctx context.Context, inbox string) (counter, error) {
	key := counterKey(inbox)
	found, err := s.getAll(ctx, []store.Key{key})
	if err != nil {
		return counter{}, err
	}
	if err := s.fillMissing(ctx, found, key); err != nil {
		return counter{}, err
	}
	return found[key].counter(inbox), nil
}

func (c counter) save() action {
	it := newItem(counterKey(c.inbox))
	it[attrVersion], it[attrHead], it[attrWanted] = number(newVersion()), number(c.head), number(c.wanted)
	it.setBytes(attrGate, c.gate)
	it.setText(attrWatchers, strings.Join(c.watchers, " "))
	it.setText(attrHolder, c.holder)
	return action{op: store.OpPut, item: it, when: atVersion(c.version)}
}

// edit need not wait for the holder, because it adds no entry.
func (c *counter) edit(e store.Edit) error {
	switch e.Op {
	case store.Open:
	case store.SetGate:
		c.gate = e.Gate
	case store.Watch, store.Unwatch:
		c.watchers = slices.DeleteFunc(c.watchers, func(w string) bool { return w == e.Watcher })
	}
	if e.Op != store.Watch {
		return nil
	}
	if c.head != e.Head {
		return store.ErrMoved
	}
	if len(c.watchers) >= store.MaxWatchers {
		return store.ErrTooLarge
	}
	c.watchers = append(c.watchers, e.Watcher)
	return nil
}

// wantedFor is the time left on a mark. One from a clock far ahead counts as none.
func (c counter) wantedFor() time.Duration {
	if left := time.Until(time.UnixMilli(c.wanted)); left <= 2*wantFor {
		return left
	}
	return 0
}

// markWanted asks narrow sends to leave the counters alone for a moment. It is only a
// hint, so a mark that cannot be written is dropped.
func (s *Store) markWanted(ctx context.Context, destinations []destination) {
	_ = inParallel(destinations, func(c destination) error {
		if c.version == 0 || c.wantedFor() > wantFor/2 {
			return nil
		}
		return retryContended(ctx, wantFor/3, func() error {
			_, _, err := call(ctx, s.timeout, s.client.UpdateItem, &dynamodb.UpdateItemInput{
				TableName: s.table, Key: newItem(counterKey(c.inbox)), UpdateExpression: aws.String("SET wanted = :until"),
				ExpressionAttributeValues: item{":until": number(time.Now().Add(wantFor).UnixMilli())},
			})
			_, err = cancellation(err)
			return err
		})
	})
}

// landed is the position that one transaction took in each of its inboxes.
type landed item

func (it item) landed() landed { return landed(it.positions(attrLanded)) }

func (it item) setLanded(positions landed) { it.setPositions(attrLanded, item(positions)) }

// confirm returns errHalfVisible until a committed transaction shows in all of its
// counters (rule 5). Heads only grow, so plain reads prove it. A transactional
// read would prove no more, and a busy inbox could starve it.
func (s *Store) confirm(ctx context.Context, positions landed) error {
	var keys []store.Key
	for _, inbox := range slices.Sorted(maps.Keys(positions)) {
		keys = append(keys, counterKey(inbox))
	}
	found, err := s.getAll(ctx, keys)
	if err != nil {
		return err
	}
	for inbox := range positions {
		if found[counterKey(inbox)].position(attrHead) < item(positions).position(inbox) {
			return errHalfVisible
		}
	}
	return nil
}

// Inbox implements store.Store. It reads the counter and settles its holder
// (rule 2); the entry of a send that will not finish in time is left out.
func (s *Store) Inbox(ctx context.Context, name string) (store.Inbox, error) {
	c, err := retryForResult(ctx, func() (counter, error) { return s.readCounter(ctx, name) })
	if c.holder != "" {
		pending := false
		err = retryContended(ctx, retryWindow, func() error {
			_, err := s.settle(ctx, c.holder, counterKey(name))
			pending = pending || errors.Is(err, errPending)
			return err
		})
		// Unless the send was seen to be pending, a reader may have the entry already.
		if pending && errors.Is(err, store.ErrBusy) {
			c.head, err = c.head-1, nil
		}
	}
	if err != nil {
		return store.Inbox{}, err
	}
	return store.Inbox{Head: c.head, Gate: c.gate}, nil
}
