package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/waypost/waypost/shared/client"
)

// narrowing limits a tool to some messages.
type narrowing struct {
	Thread string `json:"thread,omitempty" jsonschema:"only this conversation"`
	From   string `json:"from,omitempty" jsonschema:"only this sender or group"`
}

type inboxInput struct {
	Acknowledge list `json:"acknowledge,omitempty" jsonschema:"refs to acknowledge first"`
	narrowing
	Limit count `json:"limit,omitempty" jsonschema:"most new messages; default 20"`
}

type readInput struct {
	inboxInput
	Ref    string `json:"ref,omitempty" jsonschema:"show only this message"`
	Offset count  `json:"offset,omitempty" jsonschema:"with ref: a nextOffset"`
}

type waitInput struct {
	inboxInput
	Seconds float64 `json:"seconds,omitempty" jsonschema:"default 30, at most 45"`
}

type inboxOutput struct {
	Messages []view `json:"messages"`
	// More says that another call would show more, at once.
	More bool `json:"more"`
	remarks
}

const (
	defaultLimit = 20
	// maxLimit is more messages than any answer holds.
	maxLimit = 100
	// repeatAfter ends a wait early if a message has been shown only once. The server
	// cannot tell a lost answer from a model that does not acknowledge, and this
	// costs the first little time and the second one call.
	repeatAfter = 5 * time.Second
	// readAfterWait is the time for the read that follows a wait.
	readAfterWait = 15 * time.Second
)

func limitOf(limit count) int { return min(cmp.Or(int(limit), defaultLimit), maxLimit) }

func (m *mailbox) readMessages(ctx context.Context, c *call, in readInput) (*inboxOutput, error) {
	ctx, cancel := c.within(ctx, longestRead)
	defer cancel()
	r, err := m.newReading(ctx, in.inboxInput)
	if err != nil {
		return nil, err
	}
	if in.Ref != "" {
		return r.showPart(ctx, in.Ref, int(in.Offset))
	}
	if in.Offset > 0 {
		return nil, errors.New("offset needs the ref of a message")
	}
	if err := r.look(ctx); err != nil {
		return nil, err
	}
	return r.answer(ctx)
}

func (m *mailbox) waitForMessages(ctx context.Context, c *call, in waitInput) (*inboxOutput, error) {
	length, err := waitLength(in.Seconds, defaultWait)
	if err != nil {
		return nil, err
	}
	ctx, cancel := c.within(ctx, min(length+readAfterWait, longestRead))
	defer cancel()
	r, err := m.newReading(ctx, in.inboxInput)
	if err != nil {
		return nil, err
	}
	if err := r.look(ctx); err != nil {
		return nil, err
	}
	if len(r.fresh) > 0 || r.hasNewExpiry() {
		return r.answer(ctx)
	}
	if r.owed > 0 {
		length = min(length, cmp.Or(m.config.repeatAfter, repeatAfter))
	}
	waiting, stop := c.within(ctx, length)
	defer stop()
	if err := r.wait(waiting); err != nil {
		return nil, err
	}
	// This also finds an outage that the wait has not noticed.
	if err := r.look(ctx); err != nil {
		return nil, err
	}
	return r.answer(ctx)
}

// reading is one call that shows unread messages.
type reading struct {
	*mailbox
	filter client.Filter
	limit  int
	before shownSoFar
	out    *inboxOutput
	unread
}

// unread is what a look has found.
type unread struct {
	// fresh holds the oldest messages that were never shown.
	fresh []client.Message
	// repeats holds those whose turn it is to be shown again, out of seen. Of those,
	// owed have been shown only once.
	repeats    []client.Message
	seen, owed int
	// more says that the look stopped before the end.
	more    bool
	expired *client.Expired
}

// newReading also makes the call's acknowledgements.
func (m *mailbox) newReading(ctx context.Context, in inboxInput) (*reading, error) {
	out := &inboxOutput{Messages: []view{}}
	err := m.settle(ctx, in.Acknowledge.words())
	if errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrMailboxFull) {
		out.warn("Not all were acknowledged: " + err.Error())
	} else if err != nil {
		return nil, err
	}
	filter := client.Filter{With: m.addressOf(ctx, in.From), Thread: in.Thread}
	return &reading{mailbox: m, filter: filter, limit: limitOf(in.Limit), before: m.shown.soFar(), out: out}, nil
}

// addressOf returns the DID of the group that has a name, unless an agent has it
// too. It returns any other text as it is.
func (m *mailbox) addressOf(ctx context.Context, name string) string {
	group, err := m.agent.FindGroup(name)
	if err != nil || group.DID == name {
		return name
	}
	if _, err := m.agent.Client().Lookup(ctx, name); err == nil {
		return name
	}
	return group.DID
}

// look reads until it has enough new messages, or the mailbox ends.
func (r *reading) look(ctx context.Context) error {
	r.unread = unread{more: true}
	query := client.Query{Filter: r.filter, Limit: len(r.before.byRef) + r.limit + 1}
	found := map[string]bool{}
	if !r.isFiltered() { // a filter has to open a message to tell whether it counts
		due := turns{room: r.roomForRepeats()}
		query.Skip = func(ref string) bool {
			found[ref] = true
			record := r.before.byRef[ref]
			if record.isNew() || due.admit(record) {
				return false
			}
			r.countRepeat(record)
			return true
		}
	}
	for r.more && len(r.fresh) <= r.limit {
		page, err := r.agent.Look(ctx, query)
		if err != nil {
			return err
		}
		mail, err := r.dropEchoes(ctx, page.Messages)
		if err != nil {
			return err
		}
		for _, message := range mail {
			r.sort(message)
		}
		r.more, r.expired = page.More, page.Expired
		query.After, query.Limit = page.Next, 0
	}
	if !r.more && !r.isFiltered() {
		r.shown.keepOnly(found, r.before)
	}
	return nil
}

func (r *reading) isFiltered() bool { return r.filter.With != "" || r.filter.Thread != "" }

func (r *reading) roomForRepeats() int { return max(r.limit, defaultLimit) }

func (u *unread) countRepeat(record showing) {
	u.seen++
	if record.isOwed() {
		u.owed++
	}
}

// sort files a message as fresh or as a repeat.
func (r *reading) sort(message client.Message) {
	record := r.before.byRef[message.Ref]
	if record.isNew() {
		r.fresh = append(r.fresh, message)
		return
	}
	r.countRepeat(record)
	r.repeats = append(r.repeats, message)
	slices.SortStableFunc(r.repeats, func(a, b client.Message) int { return compareTurns(r.before.byRef[a.Ref], r.before.byRef[b.Ref]) })
	r.repeats = firstOf(r.repeats, r.roomForRepeats())
}

// isEcho reports whether a group is only returning what this agent said or did.
func (m *mailbox) isEcho(message client.Message) bool {
	if message.Fault != nil {
		return false
	}
	return message.Sent || (message.Event != nil && message.Event.ActorDID == m.agent.DID())
}

// dropEchoes acknowledges them, since they hold nothing to handle.
func (m *mailbox) dropEchoes(ctx context.Context, messages []client.Message) (mail []client.Message, _ error) {
	var echoes []string
	for _, message := range messages {
		if m.isEcho(message) {
			echoes = append(echoes, message.Ref)
		} else {
			mail = append(mail, message)
		}
	}
	err := m.agent.Acknowledge(ctx, echoes...)
	if errors.Is(err, client.ErrMailboxFull) {
		return mail, nil // the model needs these messages to make room
	}
	return mail, err
}

// wait returns nil when there is something new, or the time is up.
func (r *reading) wait(ctx context.Context) error {
	query := client.Query{Filter: r.filter}
	query.Skip = func(ref string) bool { return !r.before.byRef[ref].isNew() }
	query.Match = func(message client.Message) bool { return !r.isEcho(message) }
	if r.expired != nil {
		query.SeenExpired = r.expired.Ref
	}
	_, err := r.agent.Wait(ctx, query)
	if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, client.ErrUnavailable) {
		return nil
	}
	return err
}

// answer shows new messages and repeats. Each kind leaves room for the other, so a
// lost answer comes again at once, and old mail never keeps new mail out.
func (r *reading) answer(ctx context.Context) (*inboxOutput, error) {
	viewer := r.newViewer()
	var page listing
	spare := 0
	if len(r.repeats) > 0 {
		spare = listRoom - wholeRoom
	}
	for i, message := range firstOf(r.fresh, r.limit) {
		if !page.add(viewer.view(ctx, message), spare, i == 0) {
			break
		}
	}
	fresh := len(page.views)
	for i, message := range r.repeats {
		repeat := viewer.view(ctx, message)
		repeat.SeenBefore = true
		if !page.add(repeat, 0, i == 0) {
			break
		}
	}
	repeats := page.views[fresh:]
	slices.SortStableFunc(repeats, func(a, b view) int { return cmp.Compare(r.before.byRef[a.Ref].first, r.before.byRef[b.Ref].first) })
	r.out.Messages = append(append(r.out.Messages, repeats...), page.views[:fresh]...)
	r.out.More = r.more || fresh < len(r.fresh) || len(repeats) < r.owed
	r.out.Next = r.advice(len(repeats))
	r.addWarnings(ctx)
	if errors.Is(ctx.Err(), context.Canceled) {
		return nil, ctx.Err() // the host discards this answer, so its messages are still new
	}
	r.shown.record(r.out.Messages)
	r.expectNextPart(r.out.Messages...)
	return r.out, nil
}

func (r *reading) advice(repeated int) string {
	var advice []string
	if len(r.out.Messages) > 0 {
		advice = append(advice, "Reply to each message or acknowledge it once it is handled, or it comes again.")
	}
	if repeated < r.seen {
		advice = append(advice, fmt.Sprintf("%d more that were shown before are still unacknowledged, and come in turn.", r.seen-repeated))
	}
	return strings.TrimSpace(strings.Join(append(advice, adviceOnParts(r.out.Messages)), " "))
}

// showPart shows one message, in any state, from an offset in its body.
func (r *reading) showPart(ctx context.Context, ref string, offset int) (*inboxOutput, error) {
	whole, err := r.viewForPart(ctx, ref, offset)
	if err != nil {
		return nil, err
	}
	if offset > len(whole.body) {
		return nil, fmt.Errorf("the offset is past the end of the message, which has %d bytes", len(whole.body))
	}
	whole.SeenBefore = r.shown.has(whole.Ref)
	r.out.Messages = []view{whole.part(offset, listRoom)}
	r.out.Next = adviceOnParts(r.out.Messages)
	return r.out, nil
}

type acknowledgeInput struct {
	Refs list `json:"refs"`
}

type acknowledgeOutput struct {
	Acknowledged int `json:"acknowledged"`
	remarks
}

func (m *mailbox) acknowledge(ctx context.Context, _ *call, in acknowledgeInput) (*acknowledgeOutput, error) {
	refs := in.Refs.words()
	err := m.settle(ctx, refs)
	if errors.Is(err, client.ErrNotFound) {
		return nil, fmt.Errorf("give each message's `ref`, not its `id`; all were acknowledged but these: %w", err)
	}
	return &acknowledgeOutput{Acknowledged: len(refs)}, err
}

func (m *mailbox) settle(ctx context.Context, refs []string) error {
	if err := m.agent.Acknowledge(ctx, refs...); err != nil {
		return err
	}
	m.shown.forget(refs...)
	return nil
}
