package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"mime"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/waypost/waypost/shared/anp"
	"github.com/waypost/waypost/shared/anp/attachment/manifest"
	"github.com/waypost/waypost/shared/anp/group/groupwire"
	"github.com/waypost/waypost/shared/base/canon"
	"github.com/waypost/waypost/shared/sharness"
)

// sendANP sends a draft as an ANP message, to one agent or a group.
func (a *Agent) sendANP(ctx context.Context, draft Draft, id sharness.MessageID) (sent delivered, err error) {
	meta := anp.Meta{Profile: anp.DirectProfile, MessageID: anpMessageID(id)}
	meta.OperationID = meta.MessageID
	// With a time in it, a repeat would count as another request. And some group
	// hosts drop the time, which breaks the proof for every member.
	if draft.Key == "" && draft.Group == "" {
		meta.CreatedAt = anp.Timestamp(a.client.options.Now())
	}
	meta.Target, err = a.client.targetOf(ctx, draft)
	if err != nil {
		return delivered{}, err
	}
	if len(draft.Files) > 0 {
		listed, err := a.attach(ctx, draft, meta.Target)
		if err != nil {
			return delivered{}, err
		}
		draft.Body, err = json.Marshal(listed)
		if err != nil {
			return delivered{}, err
		}
		sent.files = listed.Attachments
		draft.ContentType, meta.OperationID = anp.ManifestType, a.operationWithFiles(meta.MessageID, listed)
	}
	var content anp.Content
	meta.ContentType, content, err = contentOf(draft)
	if err != nil {
		return delivered{}, err
	}
	content.ReplyTo, content.Annotations = draft.replyTo, annotate(draft.header())

	var unsure doubt
	result := sendResult{Final: true}
	if draft.Group != "" {
		unsure, err = a.Group(draft.Group).callWith(ctx, groupwire.Send, meta, groupwire.SendBody{Content: content, ThreadID: draft.Thread}, &result)
	} else {
		unsure, err = a.rpcAt(ctx, anp.RPCPath, "direct.send", meta, anp.DirectBody{Content: content, ConversationID: draft.Thread}, &result)
	}
	if anp.IdempotencyConflict.Is(err) {
		return delivered{}, marked{ErrKeyReused, err}
	}
	if err != nil {
		return delivered{}, unsure.explain(err)
	}
	if draft.Key != "" && isOtherMessage(meta, result.OperationID) {
		return delivered{}, ErrKeyReused
	}
	sent.Receipt = Receipt{ID: meta.MessageID, Queued: !result.Final}
	sent.to, sent.maybeRepeat = []string{a.client.hosts.Current(meta.Target.DID)}, draft.Key != ""
	return sent, nil
}

func anpMessageID(id sharness.MessageID) string { return "msg-" + canon.Base64(id[:]) }

// sendResult is what the results of direct.send and group.send have for a sender.
type sendResult struct {
	Final bool `json:"final_acceptance"`
	// OperationID is that of the first operation that had the message's ID.
	OperationID string `json:"operation_id"`
}

// operationWithFiles makes the operation ID of a message with attachments. A
// repeat uploads anew, so it must be another operation, which the server answers
// with the first one's result. The part before the dot depends only on the
// caption and the files, so that result shows whether they were the same.
func (a *Agent) operationWithFiles(messageID string, listed manifest.Message) string {
	parts := [][]byte{[]byte(messageID), []byte(listed.Caption)}
	for _, attachment := range listed.Attachments {
		parts = append(parts, []byte(attachment.Filename), attachment.Digest[:])
	}
	var fingerprint [16]byte
	_, _ = a.derive("operation ID", parts...).Read(fingerprint[:]) // the stream has no end
	return canon.Base64(fingerprint[:]) + "." + rand.Text()
}

// isOtherMessage reports whether the first operation with a message's ID had other content.
func isOtherMessage(sent anp.Meta, firstOperation string) bool {
	if firstOperation == "" || firstOperation == sent.OperationID {
		return false
	}
	first, _, firstHadFiles := strings.Cut(firstOperation, ".")
	this, _, thisHasFiles := strings.Cut(sent.OperationID, ".")
	if thisHasFiles && !firstHadFiles {
		// Any other ID has no fingerprint to compare.
		return firstOperation == sent.MessageID
	}
	return first != this
}

func (c *Client) targetOf(ctx context.Context, draft Draft) (anp.Target, error) {
	switch {
	case draft.Group != "" && len(draft.To) == 0:
		return anp.Target{Kind: anp.GroupKind, DID: draft.Group}, nil
	case draft.Group != "" || len(draft.To) != 1:
		return anp.Target{}, markf(ErrInvalid, "a message to a DID or a group, or with unsealed files, has exactly one recipient or group")
	}
	to, err := c.didFor(ctx, draft.To[0])
	if err != nil {
		return anp.Target{}, err
	}
	return anp.Target{Kind: anp.AgentKind, DID: to}, c.checkNotRevoked(ctx, to)
}

// contentOf puts a body in the member that its type calls for.
func contentOf(draft Draft) (contentType string, content anp.Content, _ error) {
	isText := utf8.Valid(draft.Body)
	contentType = cmp.Or(draft.ContentType, "application/octet-stream")
	if isText {
		contentType = cmp.Or(draft.ContentType, "text/plain")
	}
	media, _, _ := mime.ParseMediaType(contentType) // Check refuses a malformed type
	switch {
	case media == "application/json" || strings.HasSuffix(media, "+json"):
		content.Payload = jsontext.Value(draft.Body)
		if !content.Payload.IsValid() {
			return "", content, markf(ErrInvalid, "the body is not JSON, but its type is %s", media)
		}
	case isText && strings.HasPrefix(media, "text/"):
		content.Text = new(string(draft.Body))
	default:
		content.Bytes = new(canon.Base64(draft.Body))
	}
	if err := content.Check(contentType, anp.DirectInvalidPayloadShape); err != nil {
		return "", content, invalid(err)
	}
	return contentType, content, nil
}

// bodyOf is the inverse of contentOf.
func bodyOf(content anp.Content) ([]byte, error) {
	switch {
	case content.Text != nil:
		return []byte(*content.Text), nil
	case content.Bytes != nil:
		return canon.DecodeBase64(nil, []byte(*content.Bytes))
	}
	return content.Payload, nil
}

// Status says what became of a message that was sent to a DID.
func (a *Agent) Status(ctx context.Context, to, messageID string) (DeliveryStatus, error) {
	var status DeliveryStatus
	target, err := a.client.didFor(ctx, to)
	if err != nil {
		return status, err
	}
	err = a.rpc(ctx, "delivery.status", a.self(anp.WaypostProfile), anp.StatusBody{TargetDID: target, MessageID: messageID}, &status)
	return status, err
}
