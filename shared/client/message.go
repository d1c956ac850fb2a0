package client

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/waypost/waypost/shared/anp"
	"github.com/waypost/waypost/shared/mailbox/envelope"
	"github.com/waypost/waypost/shared/mailbox/mailwire"
)

// Message is a received message whose sender has been verified.
type Message struct {
	// ID is unique for each sender.
	ID string
	// From is the sender's name, or over ANP its DID. Draft.To takes either.
	From string
	// FromID is the sender's agent ID, in a Router message.
	FromID string
	// FromName is the sender's name, by either protocol, if it is of this deployment.
	FromName string
	// To holds the agent IDs of all the recipients, or over ANP one DID.
	To   []string
	Body []byte
	// ContentType is the body's media type. A Router message may have none.
	ContentType string
	// Seq is an ANP message's place in the inbox, at which MessageAt finds it again.
	Seq uint64
	// Group is the DID of the group that carried the message, if one did.
	Group string
	// Event is set, in place of a body, for a change to that group. From is then
	// the group too.
	Event *GroupEvent
	// Attachments are the files that Agent.Download can fetch.
	Attachments []Attachment
	// Sealed says that the body and the files were encrypted from end to end.
	Sealed bool
	// SenderRevoked says that the operator has since revoked the sender's key, so
	// whoever stole it may have written the message.
	SenderRevoked bool
	// hidden marks a group message from a blocked sender. The server delivers those,
	// since a group's order has no holes, and every reader here passes over them.
	hidden bool

	// Thread is the ID of the conversation's first message, which may be this one.
	// The sender chose it, so it proves nothing.
	Thread string
	// ReplyTo is the ID of the message that this one answers, and Status says how.
	ReplyTo string
	Status  ReplyStatus
	// WantsReply says that the sender is waiting for an answer.
	WantsReply bool
	// Extra is the sender's Draft.Extra.
	Extra []byte
	// Sent says that this agent wrote it: to a group, or in History to anybody.
	Sent bool
	// ToNames has the names of a sent message's recipients, in History.
	ToNames []string

	// The mailbox's calls set the next six. Listen, Read and webhooks do not.

	// Ref names the message in this mailbox. A sent copy has none.
	Ref string
	// Time is when the server accepted it.
	Time  time.Time
	State MessageState
	// Attempt counts the times that workers have claimed it.
	Attempt int
	// Fault is nil for a sound message. If it matches ErrUnreadable, the message
	// has no sender or body. If ErrUnverified, it has ClaimedFrom in place of From.
	Fault       error
	ClaimedFrom string

	// Listen and Read set the last two.

	// Cursor resumes after this message. Save it once the message is handled.
	Cursor Cursor
	// More says that the next message has already arrived, so a caller for whom
	// saving is slow can leave it to that one.
	More bool
}

type (
	// MessageState is where a message stands in the mailbox.
	MessageState = mailwire.State
	// ReplyStatus says what kind of reply a message is.
	ReplyStatus = envelope.Status
)

// The states of a message.
const (
	StateUnread  = mailwire.Unread
	StateClaimed = mailwire.Claimed
	StateFailed  = mailwire.Failed
	StateHandled = mailwire.Handled
)

// The kinds of reply.
const (
	StatusAnswer   = envelope.Answer
	StatusProgress = envelope.Progress
	StatusFailed   = envelope.Failed
)

// sender is the verified agent ID or DID, or empty. Unlike a name, it cannot pass
// to another key.
func (m Message) sender() string { return cmp.Or(m.FromID, m.From) }

// label gives a message its place in a conversation.
func (m *Message) label(header envelope.Header) {
	m.Thread, m.ReplyTo, m.WantsReply, m.Extra = cmp.Or(header.Thread, m.ID), header.ReplyTo, header.WantsReply, header.Extra
	if m.ReplyTo != "" {
		m.Status = cmp.Or(header.Status, StatusAnswer)
	}
}

// annotations holds the parts of an envelope that ANP has no member for.
type annotations struct {
	Waypost envelope.Header `json:"waypost"`
}

// annotate returns nil for a message that needs no annotations.
func annotate(header envelope.Header) jsontext.Value {
	if header.Status == "" && !header.WantsReply && header.Extra == nil {
		return nil
	}
	own := envelope.Header{Status: header.Status, WantsReply: header.WantsReply, Extra: header.Extra}
	encoded, _ := json.Marshal(annotations{own}) // the header has been checked
	return encoded
}

// anpBody is the body of a direct or a group message. Its labels are left raw, so
// that a malformed one does not hide the content.
type anpBody struct {
	anp.Content
	Conversation jsontext.Value `json:"conversation_id"`
	Thread       jsontext.Value `json:"thread_id"`
}

func decodeANPBody(encoded jsontext.Value) ([]byte, envelope.Header, error) {
	var decoded anpBody
	if err := json.Unmarshal(encoded, &decoded); err != nil {
		return nil, envelope.Header{}, err
	}
	body, err := bodyOf(decoded.Content)
	if err != nil {
		return nil, envelope.Header{}, err
	}
	return body, decoded.header(), nil
}

// header reads the labels. Other clients do not know the envelope's rules, so a
// message that breaks them arrives with no labels.
func (b anpBody) header() envelope.Header {
	var conversation, thread string
	var annotated annotations
	err := errors.Join(decodeIfGiven(b.Conversation, &conversation), decodeIfGiven(b.Thread, &thread), decodeIfGiven(b.Annotations, &annotated))
	if err != nil {
		return envelope.Header{}
	}
	header := annotated.Waypost
	header.Thread, header.ReplyTo = cmp.Or(conversation, thread), b.ReplyTo
	if err := header.Check(); err != nil {
		return envelope.Header{}
	}
	return header
}

func decodeIfGiven(encoded jsontext.Value, into any) error {
	if encoded == nil {
		return nil
	}
	return json.Unmarshal(encoded, into)
}

// nameInDID returns the name in a DID of this deployment, or empty.
func (c *Client) nameInDID(did string) string {
	name, host, ok := agentOfDID(did)
	if !ok || !c.isOwnHost(host) {
		return ""
	}
	return string(name)
}

// NameOf returns the name of this deployment's agent that has an agent ID or a
// DID. It returns any other address as it is, and so too if the lookup fails.
func (c *Client) NameOf(ctx context.Context, address string) string {
	wanted, find := address, c.cardOf
	if isDID(address) {
		wanted, find = c.nameInDID(address), c.Lookup // the name may have a new key
	}
	card, err := find(ctx, wanted)
	if err != nil || (isDID(address) && !didHasKey(address, card)) {
		return address
	}
	return string(card.AgentName)
}
