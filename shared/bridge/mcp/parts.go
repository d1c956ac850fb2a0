package mcp

import (
	"context"
	"slices"
	"time"
)

// fetchedFor is how long the later parts of a long message are cut from one fetch.
// It is as long as the SDK itself believes that a sender is not revoked.
const fetchedFor = 30 * time.Second

// fetched is the message that was last shown in part.
type fetched struct {
	view view
	at   time.Time
}

// expectNextPart keeps the first view that was cut short. Its message must have been
// fetched just now.
func (m *mailbox) expectNextPart(shown ...view) {
	cut := slices.IndexFunc(shown, func(v view) bool { return v.NextOffset > 0 && !v.Abridged })
	if cut >= 0 {
		m.inParts.Store(&fetched{shown[cut], time.Now()})
	}
}

// viewForPart does not download and open a message again for each of its later parts.
func (m *mailbox) viewForPart(ctx context.Context, ref string, offset int) (view, error) {
	last := m.inParts.Load()
	if offset > 0 && last != nil && last.view.Ref == ref && time.Since(last.at) < fetchedFor {
		return last.view, nil
	}
	message, err := m.fetch(ctx, ref)
	if err != nil {
		return view{}, err
	}
	whole := m.newViewer().view(ctx, message)
	m.inParts.Store(&fetched{whole, time.Now()})
	return whole, nil
}
