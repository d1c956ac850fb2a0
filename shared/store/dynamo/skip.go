package dynamo

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/waypost/waypost/shared/store"
)

// floorsKey names the item that maps each prefix given to Skip to its floor.
var floorsKey = store.Key{Partition: "_floors#"}

// floorsLife is how long a reading of the floors is trusted. They change only in
// a restore, when nothing else runs, and every new inbox would otherwise read
// this one item.
const floorsLife = 10 * time.Second

// floors is a reading of the floors.
type floors struct {
	heads item
	read  time.Time
}

// freshFloors returns nil if the floors must be read.
func (s *Store) freshFloors() *floors {
	if f := s.floors.Load(); f != nil && time.Since(f.read).Abs() < floorsLife {
		return f
	}
	return nil
}

func (s *Store) rememberFloors(stored item) *floors {
	// Round leaves only the wall clock, which also runs while a function is frozen.
	f := &floors{heads: stored.positions(attrFloors), read: time.Now().Round(0)}
	s.floors.Store(f)
	return f
}

// fillMissing adds to found a placeholder for each of these counters that is missing,
// with no version and its head at the floor. It reads nothing if none is missing.
func (s *Store) fillMissing(ctx context.Context, found map[store.Key]item, counters ...store.Key) error {
	counters = slices.DeleteFunc(slices.Clone(counters), func(key store.Key) bool { return found[key] != nil })
	if len(counters) == 0 {
		return nil
	}
	f := s.freshFloors()
	if f == nil {
		stored, err := s.get(ctx, floorsKey)
		if err != nil {
			return err
		}
		f = s.rememberFloors(stored)
	}
	for _, key := range counters {
		var head uint64
		for prefix := range f.heads {
			if strings.HasPrefix(key.Partition, prefix) {
				head = max(head, f.heads.position(prefix))
			}
		}
		found[key] = item{attrHead: number(head)}
	}
	return nil
}

func (s *Store) raiseFloor(ctx context.Context, prefix string, floor uint64) error {
	stored, err := s.get(ctx, floorsKey)
	if err != nil {
		return err
	}
	defer s.floors.Store(nil)
	heads, raised := item{}, newItem(floorsKey)
	maps.Copy(heads, stored.positions(attrFloors))
	heads[prefix] = number(max(floor, heads.position(prefix)))
	raised[attrVersion] = number(newVersion())
	raised.setPositions(attrFloors, heads)
	_, err = s.write(ctx, []action{{op: store.OpPut, item: raised, when: atVersion(stored.version())}})
	return err
}

// Skip implements store.Store. It scans the whole table.
func (s *Store) Skip(ctx context.Context, prefix string, floor uint64) error {
	if err := retryContended(ctx, retryWindow, func() error { return s.raiseFloor(ctx, counterPrefix+prefix, floor) }); err != nil {
		return err
	}
	names, err := s.namesUnder(ctx, counterPrefix+prefix)
	if err != nil {
		return err
	}
	return inParallel(names, func(rest string) error {
		return retryContended(ctx, wideRetryWindow, func() error { return s.skipInbox(ctx, prefix+rest, floor) })
	})
}

func (s *Store) skipInbox(ctx context.Context, inbox string, floor uint64) error {
	it, err := s.get(ctx, counterKey(inbox))
	if err != nil {
		return err
	}
	c := it.counter(inbox)
	c.head = max(c.head, floor)
	_, err = s.write(ctx, []action{c.save()})
	return err
}
