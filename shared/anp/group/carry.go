package group

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/waypost/waypost/shared/anp/identity"
	"github.com/waypost/waypost/shared/core/outbox"
	"github.com/waypost/waypost/shared/store"
)

// Carried lists the kinds of record that a restore copies from the data that it
// replaces, so that a group elsewhere which a block has hidden stays hidden.
func Carried() []string { return []string{string(verdicts)} }

// CarryOver gives a group of a restored store the members and the policy that it
// has in the data that is replaced, and reports whether that changed them. It
// adds a group that was made since the backup.
func (d *Directory) CarryOver(ctx context.Context, from store.Records, group string) (changed bool, _ error) {
	latest, err := readWhole(ctx, from, d.service.DIDs, group)
	if err != nil {
		return false, err
	}
	saved, err := readWhole(ctx, d.service.Store, d.service.DIDs, group)
	if _, damaged := errors.AsType[*store.DamagedError](err); err != nil && !damaged {
		return false, err
	}
	switch {
	case latest.state == nil && saved.state == nil:
		return false, nil
	case latest.state == nil:
		return false, &store.DamagedError{Key: headKey(group)} // no group is ever deleted
	case saved.state != nil && saved.head.Revision == latest.head.Revision && saved.hasMembersOf(latest.state):
		return false, nil
	}
	records, err := from.Snapshot(ctx, append(keysOf(group), index.Listed(group), identity.DocumentKey(group))...)
	if err != nil {
		return false, err
	}
	var writes []store.Write
	for _, record := range records {
		writes = append(writes, record.Copy())
	}
	return true, store.Apply(ctx, d.service.Store, writes...)
}

// hasMembersOf notices a restored table that holds a head without its roster.
func (s *state) hasMembersOf(other *state) bool { return slices.Equal(s.members, other.members) }

// Members returns the DIDs of a group's members.
func (d *Directory) Members(ctx context.Context, group string) (members []string, _ error) {
	v, err := readWhole(ctx, d.service.Store, d.service.DIDs, group)
	if err != nil || v.state == nil {
		return nil, err
	}
	for _, m := range v.members {
		members = append(members, m.DID)
	}
	return members, nil
}

// QueueWatchers returns the watchers of those inboxes that are queues of events.
func QueueWatchers(inboxes []string) []outbox.Watcher {
	// SplitQueues has stopped those that are not one group's.
	return slices.DeleteFunc(outbox.QueueWatchers(eventCourier, inboxes), func(w outbox.Watcher) bool { return !strings.Contains(w.Inbox, "#") })
}
