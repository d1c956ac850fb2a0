package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/waypost/waypost/shared/anp"
	"github.com/waypost/waypost/shared/anp/attachment/manifest"
	"github.com/waypost/waypost/shared/anp/did"
	"github.com/waypost/waypost/shared/anp/group/groupwire"
	"github.com/waypost/waypost/shared/socket/bell"
)

// Without a socket, an empty ANP inbox is read again after a growing pause.
const firstPause, longestPause = 250 * time.Millisecond, 20 * time.Second

// restoreJump is more messages than any inbox gets. A restore moves sequences to
// the time in microseconds, so a gap this wide is no count of messages.
const restoreJump = 1 << 32

// followANP reads the ANP inbox until it is empty, and then waits.
func (f *feed) followANP(ctx context.Context) error {
	found, err := f.awaitDID(ctx)
	if err != nil || !found {
		return err
	}
	if f.after.DID != f.inboxDID() {
		f.after.DID, f.after.Seq = f.inboxDID(), 0
	}
	socket := doorbell{client: f.client, path: bell.SubscriptionPath, greet: f.subscribe}
	for pause := firstPause; ; {
		delta, batch, err := f.readDelta(ctx)
		if anp.InvalidParamsShape.Is(err) && f.after.Seq > 0 {
			cause := fmt.Errorf("%w, and has lost ANP messages that were read; reading again from the oldest kept", ErrRestarted)
			if err := f.emit(ctx, arrival{cause: cause, advance: f.moveToSeq(0)}); err != nil {
				return err
			}
			f.after.Seq = 0
			continue
		}
		if err != nil {
			return err
		}
		if err := f.emit(ctx, batch...); err != nil {
			return err
		}
		f.after.Seq = delta.NextSince
		if len(batch) > 0 {
			pause = firstPause
		}
		switch {
		case delta.HasMore && len(batch) > 0:
		case delta.HasMore:
			sleep(ctx, firstWait) // the next entry is committed, but cannot be seen yet
		case !f.waits:
			return nil
		default:
			rang := socket.wait(ctx)
			if !rang {
				sleep(ctx, pause)
				pause = min(2*pause, longestPause)
			}
		}
	}
}

func (f *feed) moveToSeq(seq uint64) func(*Cursor) {
	id := f.after.DID
	return func(c *Cursor) { c.DID, c.Seq = id, seq }
}

func (f *feed) readDelta(ctx context.Context) (delta anp.Delta, batch []arrival, _ error) {
	request, err := f.newRequest("sync.delta", f.self(anp.InboxProfile), anp.DeltaBody{Since: &f.after.Seq, Limit: new(200)})
	if err != nil {
		return delta, nil, err
	}
	err = f.try(ctx, func(ctx context.Context) error {
		if err := f.attemptRPC(ctx, anp.RPCPath, request, &delta); err != nil {
			return err
		}
		batch, err = openAll(ctx, delta.Messages, len(delta.Messages), f.openDelivery) // all at once, so that dead hosts time out together
		return err
	})
	if err != nil {
		return anp.Delta{}, nil, err
	}
	for i := range batch {
		batch[i].advance = f.moveToSeq(delta.Messages[i].Seq)
	}
	return delta, append(f.lossesOf(delta), batch...), nil
}

// lossesOf reports what a page says is missing before its messages.
func (f *feed) lossesOf(delta anp.Delta) (losses []arrival) {
	damaged := min(delta.Damaged, delta.AgedOut)
	if expired := delta.AgedOut - damaged; expired > 0 {
		gap := arrival{cause: fmt.Errorf("%d ANP %w", expired, ErrGap), advance: f.moveToSeq(f.after.Seq + expired)}
		if expired >= restoreJump {
			gap.cause = markf(ErrGap, "the server was restored from a backup: any ANP message that it accepted between the backup and the restore is lost, and older ones may have expired")
		}
		losses = append(losses, gap)
	}
	if damaged > 0 {
		cause := markf(ErrUnreadable, "skipped ANP messages that are damaged in the server's store: %d", damaged)
		losses = append(losses, arrival{cause: cause, advance: f.moveToSeq(f.after.Seq + delta.AgedOut)})
	}
	return losses
}

// MessageAt returns the ANP message that has a Seq, while the server keeps it.
func (a *Agent) MessageAt(ctx context.Context, seq uint64) (Message, error) {
	var delta anp.Delta
	err := a.rpc(ctx, "sync.delta", a.self(anp.InboxProfile), anp.DeltaBody{Since: new(max(seq, 1) - 1), Limit: new(1)}, &delta)
	switch {
	case err != nil && !anp.InvalidParamsShape.Is(err):
		return Message{}, err
	case len(delta.Messages) == 0 || delta.Messages[0].Seq != seq:
		return Message{}, markf(ErrNotFound, "the ANP inbox of %s has no message %d, or no longer keeps it", a.Name(), seq)
	}
	return a.openDelivery(ctx, delta.Messages[0])
}

// openDelivery decodes and verifies one entry of the ANP inbox.
func (a *Agent) openDelivery(ctx context.Context, delivery anp.Delivery) (message Message, _ error) {
	defer func() { message.Seq = delivery.Seq }()
	meta, err := anp.ParseMeta(delivery.Params.Meta)
	if err != nil {
		return Message{}, unreadable("that is malformed: %w", err)
	}
	if a.isOwnDIDElsewhere(meta.Target.DID) {
		return Message{}, errMoved
	}
	if !a.isOwnDID(meta.Target.DID) {
		return Message{}, unreadable("that %s sent to another agent", meta.SenderDID)
	}
	notification := &anp.Request{Method: delivery.Method, Params: delivery.Params, Meta: meta}
	switch delivery.Method {
	case "direct.incoming":
		notification.Method = "direct.send" // as its sender signed it
		return a.openSent(ctx, notification)
	case groupwire.Incoming, groupwire.StateChanged:
		return a.openGroupNotification(ctx, notification)
	}
	return Message{}, unreadable("of the unknown kind %.64s", delivery.Method)
}

// openSent reads a message as its sender signed it.
func (a *Agent) openSent(ctx context.Context, sent *anp.Request) (Message, error) {
	// A group's host can put any text there, which must not be taken for a name.
	if !isDID(sent.Meta.SenderDID) {
		return Message{}, unreadable("whose sender is not a DID")
	}
	from, to := a.client.hosts.Current(sent.Meta.SenderDID), a.client.hosts.Current(sent.Meta.Target.DID)
	message := Message{ID: sent.Meta.MessageID, From: from, To: []string{to}, ContentType: sent.Meta.ContentType}
	body, header, err := decodeANPBody(sent.Params.Body)
	if err != nil {
		return Message{}, unreadable("from %s, whose content is malformed", message.From)
	}
	message.Body = body
	message.label(header)
	// A manifest that does not parse stays in the body, as the JSON that it is.
	if strings.HasPrefix(message.ContentType, anp.ManifestType) {
		listed, err := manifest.Parse(message.Body)
		if err == nil {
			message.Body, message.Attachments = []byte(listed.Caption), listed.Attachments
		}
	}
	key, err := a.client.standingOf(ctx, message.From)
	if err != nil {
		return Message{}, err
	}
	message.SenderRevoked = key != inUse
	// The proof's time was checked on acceptance, and has long passed for a backlog.
	err = a.client.verifySigner(ctx, sent.Meta.SenderDID, func(sender *did.Document) error {
		proof, err := sent.OriginProof()
		if err != nil {
			return err
		}
		return sender.Authenticate(proof.Signature)
	})
	if err != nil {
		return message, err
	}
	message.Sent = message.From == a.DID() && sent.Meta.Target.Kind == anp.GroupKind
	if key != replaced {
		message.FromName = a.client.nameInDID(message.From)
	}
	return message, nil
}

// verifySigner runs a check against a DID's document. Another host's outage must
// neither hold up the inbox nor lose a message, so it counts as ErrUnverified.
func (c *Client) verifySigner(ctx context.Context, text string, check func(*did.Document) error) error {
	id, err := did.Parse(text)
	if err != nil {
		return markf(ErrUnverified, "the sender %.120q is %w", text, err)
	}
	err = c.checkDocument(ctx, id, check)
	if err == nil || ctx.Err() != nil || errors.Is(err, ErrUnavailable) {
		return err
	}
	return markf(ErrUnverified, "cannot verify that %s signed a message: %v", text, err)
}

func (c *Client) checkDocument(ctx context.Context, id did.ID, check func(*did.Document) error) error {
	document, err := c.documents.Resolve(ctx, id)
	if err != nil {
		return err
	}
	if check(document) == nil {
		return nil
	}
	// The cached document may be from before a change of key.
	document, err = c.documents.Recheck(ctx, id)
	if err != nil {
		return err
	}
	return check(document)
}
