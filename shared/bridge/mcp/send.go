package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/waypost/waypost/shared/client"
)

// addressing is what send_message and ask share.
type addressing struct {
	To     list   `json:"to,omitempty" jsonschema:"agents' names, or one DID"`
	Group  string `json:"group,omitempty" jsonschema:"a group, in place of to"`
	Thread string `json:"thread,omitempty" jsonschema:"a conversation to continue"`
	Files  list   `json:"files,omitempty" jsonschema:"paths to attach"`
	Key    string `json:"key,omitempty" jsonschema:"any text; a repeated call with it delivers once"`
}

func (a addressing) draft(text string) (client.Draft, error) {
	draft := client.Draft{To: a.To.words(), Group: a.Group, Thread: a.Thread, Key: a.Key, Body: []byte(text)}
	if (len(draft.To) == 0) == (draft.Group == "") {
		return draft, errors.New("give either `to` or `group`")
	}
	return draft, nil
}

type sendInput struct {
	addressing
	Text       string `json:"text"`
	WantsReply bool   `json:"wantsReply,omitempty"`
}

type sendOutput struct {
	client.Receipt
	Thread string `json:"thread,omitzero"`
	remarks
}

func (m *mailbox) sendMessage(ctx context.Context, _ *call, in sendInput) (*sendOutput, error) {
	draft, err := in.draft(in.Text)
	if err != nil {
		return nil, err
	}
	attached, err := m.files.open(in.Files)
	if err != nil {
		return nil, err
	}
	defer attached.close()
	draft.Files, draft.WantsReply = attached.files, in.WantsReply
	receipt, err := m.agent.Send(ctx, draft)
	if err != nil {
		return nil, err
	}
	return &sendOutput{Receipt: receipt, Thread: cmp.Or(in.Thread, receipt.ID)}, nil
}

type replyInput struct {
	Ref    string `json:"ref"`
	Text   string `json:"text"`
	Files  list   `json:"files,omitempty" jsonschema:"paths to attach"`
	All    bool   `json:"all,omitempty" jsonschema:"also to its other recipients or its group"`
	Status string `json:"status,omitempty" jsonschema:"answer (default), failed, or progress, which leaves it unread"`
	Key    string `json:"key,omitempty" jsonschema:"as in ask"`
}

func (m *mailbox) reply(ctx context.Context, _ *call, in replyInput) (*sendOutput, error) {
	status := client.ReplyStatus(in.Status)
	switch status {
	case "", client.StatusAnswer, client.StatusFailed, client.StatusProgress:
	default:
		return nil, fmt.Errorf("status is answer, failed or progress, not %.40q", status)
	}
	message, err := m.agent.Fetch(ctx, in.Ref)
	if err != nil {
		return nil, err
	}
	attached, err := m.files.open(in.Files)
	if err != nil {
		return nil, err
	}
	defer attached.close()
	reply := client.Reply{Body: []byte(in.Text), Files: attached.files, All: in.All, Status: status, Key: in.Key}
	receipt, err := m.agent.Reply(ctx, message, reply)
	if receipt.ID == "" {
		return nil, err
	}
	out := &sendOutput{Receipt: receipt, Thread: message.Thread}
	if err != nil {
		out.warn("Do not reply again, but acknowledge the message: " + err.Error())
	}
	return out, nil
}
