package dynamo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/waypost/waypost/shared/store"
)

// A wide send has too many targets for one transaction, so it needs several,
// which are called legs. The first leaves a plan and a progress, from which any
// request can make the rest. A send is never rolled back, and takes its inboxes
// in sorted order, so two sends cannot wait for each other.
const (
	// stallAfter is how long a send may go without a step before others take over.
	stallAfter = 500 * time.Millisecond
	// wideRetryWindow is how long a sender waits for a send that it has begun.
	wideRetryWindow = 10 * time.Second
	// planPartBytes is the most that one item of a plan holds.
	planPartBytes = 380_000
	// maxPlanParts covers store.MaxTargets of the longest names.
	maxPlanParts = 3
	// wideOverhead counts the items that the first and last legs spend on the
	// progress, the outbox row and the plan.
	wideOverhead = 2 + maxPlanParts
)

var (
	// errOvertaken means that another request has made the step in hand.
	errOvertaken = errors.New("another request is finishing the send")
	// errPending marks an error of settle that came after it saw the send unfinished.
	errPending = errors.New("a wide send is pending")
)

// progress is the state of a wide send. It never expires while pending (rule 7).
type progress struct {
	message
	version store.Version
	// plan holds the targets after the first leg. It is stored once, in parts.
	plan  []store.Target
	parts int // zero when done
	next  int // the first target in plan that has no entry
	moved time.Time
	// landed is the last leg. Every leg before it is wholly visible.
	landed landed
}

// plannedTarget is a target as a plan stores it. It has been admitted.
type plannedTarget struct {
	Inbox   string `json:"i"`
	Watcher string `json:"w,omitempty"`
}

const progressPrefix = "_send#"

func progressKey(id string) store.Key { return store.Key{Partition: progressPrefix + id} }

func planKey(id string, part int) store.Key {
	return store.Key{Partition: "_plan#" + id + "#" + strconv.Itoa(part)}
}

func finishKey(id string) store.Key { return store.OutboxKey(id, store.FinishWatcher) }

func (it item) progress(id string) progress {
	return progress{
		message: message{id: id, size: int(it.int(attrSize)), expires: it.expires(), accepted: it.time(attrAccepted)},
		version: it.version(), parts: int(it.int(attrParts)), next: int(it.int(attrNext)),
		moved: time.UnixMilli(it.int(attrMoved)), landed: it.landed(),
	}
}

// save records a leg, on condition that nobody else has made it (rule 4).
func (p *progress) save(l leg, now time.Time) action {
	unchanged := atVersion(p.version)
	p.version, p.moved, p.landed = newVersion(), time.Now(), l.landed
	return action{op: store.OpPut, item: p.item(now), when: unchanged}
}

func (p progress) item(now time.Time) item {
	it := newItem(progressKey(p.id))
	it[attrVersion], it[attrMoved] = number(p.version), number(p.moved.UnixMilli())
	it[attrSize], it[attrParts], it[attrNext] = number(p.size), number(p.parts), number(p.next)
	it.setLanded(p.landed)
	it.setExpiry(p.expires, now)
	it.setTime(attrAccepted, p.accepted)
	if p.parts > 0 {
		delete(it, attrTTL)
	}
	return it
}

// begin makes the first leg of a wide send, in at most room items.
func (m message) begin(targets []store.Target, destinations []destination, room int, now time.Time) (leg, error) {
	first := m.leg(fitting(destinations, room-wideOverhead), m.id, now)
	p := progress{message: m, plan: targets[len(first.destinations):]}
	planned := make([]plannedTarget, len(p.plan))
	for i, t := range p.plan {
		planned[i] = plannedTarget{t.Inbox, t.Watcher}
	}
	encoded, err := json.Marshal(planned)
	if err != nil {
		return first, err
	}
	if len(encoded) > maxPlanParts*planPartBytes {
		return first, store.ErrTooLarge
	}
	for part := range slices.Chunk(encoded, planPartBytes) {
		it := newItem(planKey(m.id, p.parts))
		it.setBytes(attrValue, part)
		first.actions = append(first.actions, put(it))
		p.parts++
	}
	// The row has the worker finish the send if this request dies (rule 9).
	row := recordItem(store.OutboxRow(m.id, store.FinishWatcher, 0, now), now)
	first.actions = append(first.actions, put(row), p.save(first, now))
	first.unfinished = &p
	return first, nil
}

// complete carries on a send that this request began, until all of it is visible.
func (s *Store) complete(ctx context.Context, p progress, receipt store.Key) error {
	if err := s.finishLegs(ctx, p); !errors.Is(err, errContended) {
		return err
	}
	return retryContended(ctx, wideRetryWindow, func() error { return s.await(ctx, p.id, receipt) })
}

// finishLegs makes the remaining legs. It returns errContended if it stalls, or if
// another request takes the send over.
func (s *Store) finishLegs(ctx context.Context, p progress) error {
	for p.parts > 0 {
		err := retryContended(ctx, stallAfter, func() error { return s.step(ctx, &p) })
		if errors.Is(err, errOvertaken) || errors.Is(err, store.ErrBusy) {
			return fmt.Errorf("%w: %s", errContended, err.Error())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// step makes one leg, and advances p if it succeeds.
func (s *Store) step(ctx context.Context, p *progress) error {
	remaining := p.plan[p.next:]
	counters := counterKeys(leading(remaining))
	found, err := s.getAll(ctx, append(counters, progressKey(p.id)))
	if err != nil {
		return err
	}
	if err := s.fillMissing(ctx, found, counters...); err != nil {
		return err
	}
	destinations := fitting(destinationsOf(remaining, found), maxItems-wideOverhead)
	if found[progressKey(p.id)].version() != p.version || slices.ContainsFunc(destinations, func(s destination) bool { return s.holder == p.id }) {
		return errOvertaken
	}
	after, now := *p, s.now()
	after.next += len(destinations)
	l := p.leg(destinations, p.id, now)
	if after.next == len(p.plan) {
		// Marking the send done frees every counter without touching it.
		after.parts = 0
		l.actions = append(l.actions, remove(finishKey(p.id)))
		for part := range p.parts {
			l.actions = append(l.actions, remove(planKey(p.id, part)))
		}
	}
	if err := s.checkFree(ctx, l); err != nil {
		return err
	}
	_, err = s.write(ctx, append(l.actions, after.save(l, now)))
	if errors.Is(err, errContended) {
		s.markWanted(ctx, destinations)
	}
	if err != nil {
		return err
	}
	*p = after
	return nil
}

// settle returns errContended until a send is done, and takes the send over if it
// has stalled. referrer is the item that named the send. The result is the
// positions of the send's last leg, if that may not be wholly visible yet.
func (s *Store) settle(ctx context.Context, id string, referrer store.Key) (landed, error) {
	it, err := s.get(ctx, progressKey(id))
	if err != nil {
		return nil, err
	}
	if it == nil {
		// Either the progress has expired, or it is not visible yet (rule 3).
		items, err := s.getTogether(ctx, referrer, progressKey(id))
		if err != nil {
			return nil, err
		}
		it = items[1]
	}
	p := it.progress(id)
	if p.parts == 0 {
		return p.landed, nil
	}
	if err := s.takeOver(ctx, p); err != nil {
		return nil, fmt.Errorf("%w: %w", errPending, err)
	}
	return nil, nil
}

// takeOver finishes another request's send if that has stalled, and otherwise
// returns errContended.
func (s *Store) takeOver(ctx context.Context, p progress) (err error) {
	if time.Since(p.moved).Abs() < stallAfter {
		return errContended
	}
	if err := s.claim(ctx, p); err != nil {
		return err
	}
	if err := s.confirm(ctx, p.landed); err != nil {
		return err
	}
	p.plan, err = s.readPlan(ctx, p)
	if err != nil {
		return err
	}
	return s.finishLegs(ctx, p)
}

// claim picks one of the requests that found a send stalled, and returns
// errContended to the others. If they all went on, their legs would cancel each
// other for as long as more kept coming. It renews only the time, so the leg of
// a request that is merely slow still applies. A claim whose answer is lost may
// count as won when it was not, which costs only a cancelled leg (rule 4).
func (s *Store) claim(ctx context.Context, p progress) error {
	stalled := atVersion(p.version).and("moved = :moved", item{":moved": number(p.moved.UnixMilli())})
	p.moved = time.Now()
	_, err := s.write(ctx, []action{{op: store.OpPut, item: p.item(s.now()), when: stalled}})
	return err
}

// settleAll settles the holder of each item.
func (s *Store) settleAll(ctx context.Context, items []item) error {
	referrers := map[string]store.Key{}
	for _, it := range items {
		if id := it.text(attrHolder); id != "" {
			referrers[id] = it.key()
		}
	}
	if len(referrers) > 1 {
		// Most holders are long done, which one batch shows.
		var keys []store.Key
		for id := range referrers {
			keys = append(keys, progressKey(id))
		}
		found, err := s.getAll(ctx, keys)
		if err != nil {
			return err
		}
		for id := range referrers {
			if it := found[progressKey(id)]; it != nil && it.progress(id).parts == 0 {
				delete(referrers, id)
			}
		}
	}
	for id, referrer := range referrers {
		if _, err := s.settle(ctx, id, referrer); err != nil {
			return err
		}
	}
	return nil
}

// await returns errContended until every target of a send can read it.
func (s *Store) await(ctx context.Context, id string, referrer store.Key) error {
	last, err := s.settle(ctx, id, referrer)
	if err != nil {
		return err
	}
	return s.confirm(ctx, last)
}

func (s *Store) readPlan(ctx context.Context, p progress) ([]store.Target, error) {
	var encoded []byte
	for part := range p.parts {
		it, err := s.get(ctx, planKey(p.id, part))
		if err != nil {
			return nil, err
		}
		if it == nil {
			return nil, errHalfVisible // the send is just beginning or ending, or is torn
		}
		encoded = append(encoded, it.bytes(attrValue)...)
	}
	var planned []plannedTarget
	if err := json.Unmarshal(encoded, &planned); err != nil || p.next >= len(planned) {
		return nil, fmt.Errorf("the plan of send %s is damaged", p.id)
	}
	plan := make([]store.Target, len(planned))
	for i, t := range planned {
		plan[i] = store.Target{Inbox: t.Inbox, Watcher: t.Watcher}
	}
	return plan, nil
}

// Finish implements store.Store.
func (s *Store) Finish(ctx context.Context, row store.Key) error {
	id, _ := store.SplitOutboxKey(row)
	if row != finishKey(id) {
		return errors.New("the outbox row is not that of an unfinished append")
	}
	if err := retryContended(ctx, wideRetryWindow, func() error { return s.await(ctx, id, row) }); err != nil {
		return err
	}
	// The last leg has deleted the row, but that may not show yet.
	return store.Apply(ctx, s, store.Delete(row))
}
