// Package anp is the wire format of ANP messaging, for clients and servers
// alike: the JSON-RPC envelope, its errors, and the three kinds of signature.
// It does no input or output.
//
// A client calls NewRequest, Request.Sign and Request.Encode, posts the bytes,
// and reads the answer with ParseResponse. A server calls ParseRequest, and
// checks the proof with the sender's document from package did.
package anp

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/waypost/waypost/shared/base/canon"
)

const (
	// MaxMessageBytes bounds a request's meta, auth and body together, without
	// spaces or needless escapes. It leaves room in a 128 KiB WebSocket message.
	MaxMessageBytes = 120 << 10
	// MaxRequestBytes bounds a request as it is sent. Some encoders escape all
	// but ASCII, which can triple a text.
	MaxRequestBytes = 3*MaxMessageBytes + 24<<10
	// MaxDepth bounds the nesting of JSON, which canonicalising copies once for
	// each level.
	MaxDepth = 64
)

// Params holds a request's three parts as JSON without spaces. Members keep
// their order and numbers their digits, so a recipient gets what was sent.
type Params struct {
	Meta jsontext.Value `json:"meta"`
	Auth jsontext.Value `json:"auth,omitzero"`
	Body jsontext.Value `json:"body"`
}

// Size is what MaxMessageBytes bounds.
func (p Params) Size() int { return len(p.Meta) + len(p.Auth) + len(p.Body) }

// Request is a JSON-RPC request, or without an ID a notification.
type Request struct {
	ID     string
	Method string
	Params Params
	// Meta is Params.Meta decoded. Changing it changes nothing on the wire.
	Meta Meta
}

// NewRequest makes an unsigned request. An empty id makes a notification.
func NewRequest(id, method string, meta Meta, body any) (*Request, error) {
	encodedMeta, err := json.Marshal(meta)
	if err != nil {
		return nil, err
	}
	encodedBody, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return &Request{ID: id, Method: method, Meta: meta, Params: Params{Meta: encodedMeta, Body: encodedBody}}, nil
}

// Encode returns the request's JSON.
func (r *Request) Encode() []byte {
	out := make([]byte, 0, r.Params.Size()+256)
	out = append(out, `{"jsonrpc":"2.0"`...)
	if r.ID != "" {
		out = append(out, `,"id":`...)
		out = appendString(out, r.ID)
	}
	out = append(out, `,"method":`...)
	out = appendString(out, r.Method)
	out = append(out, `,"params":{"meta":`...)
	out = append(out, r.Params.Meta...)
	if r.Params.Auth != nil {
		out = append(out, `,"auth":`...)
		out = append(out, r.Params.Auth...)
	}
	out = append(out, `,"body":`...)
	out = append(out, r.Params.Body...)
	return append(out, "}}"...)
}

func appendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // invalid UTF-8 becomes U+FFFD
	return dst
}

// Compact checks JSON text, and returns it without spaces or needless escapes,
// which is the form that canon.Members can split.
func Compact(data []byte) (jsontext.Value, error) {
	if canon.Deeper(data, MaxDepth) {
		return nil, InvalidRequest.With("the JSON nests more than %d levels deep", MaxDepth)
	}
	compact, err := jsontext.AppendFormat(make([]byte, 0, len(data)), data)
	if err != nil {
		return nil, ParseError.With("the text is not JSON in UTF-8 with distinct member names")
	}
	return compact, nil
}

// ParseRequest checks an envelope, and fails with an *Error. It then still
// returns the request if it got as far as its ID, or the lack of one, so that
// the caller knows how to answer.
func ParseRequest(data []byte) (*Request, error) {
	compact, err := Compact(data)
	if err != nil {
		return nil, err
	}
	if compact.Kind() == '[' {
		return nil, BatchNotSupported.With("send one request at a time")
	}
	members, _ := canon.Members(compact, "jsonrpc", "id", "method", "params")
	version, id, method, params := members[0], members[1], members[2], members[3]

	r := &Request{ID: stringOf(id), Method: stringOf(method)}
	hasID := r.ID != "" && len(r.ID) <= MaxIDBytes
	if string(version) != `"2.0"` || r.Method == "" {
		refusal := InvalidRequest.With(`a request is an object with "jsonrpc":"2.0" and a method`)
		if !hasID {
			return nil, refusal
		}
		return r, refusal
	}
	if id != nil && !hasID {
		return nil, InvalidRequestID.With("id must be a string of 1 to %d bytes", MaxIDBytes)
	}
	return r, r.parseParams(params)
}

// stringOf returns the text of a JSON string, and "" for any other value.
func stringOf(value []byte) string {
	var text string
	if err := json.Unmarshal(value, &text); err != nil {
		return ""
	}
	return text
}

func (r *Request) parseParams(params []byte) (err error) {
	// AWiki adds "client" when it forwards. No proof covers it, so it is dropped.
	members, closed := canon.Members(params, "meta", "auth", "body", "client")
	r.Params = Params{Meta: members[0], Auth: members[1], Body: members[2]}
	if r.Params.Meta.Kind() != '{' || r.Params.Body.Kind() != '{' {
		return InvalidParamsShape.With("params, params.meta and params.body must be objects")
	}
	if !closed {
		return InvalidRequest.With("params has a member other than meta, auth and body")
	}
	if r.Params.Auth != nil {
		if r.Params.Auth.Kind() != '{' {
			return InvalidParamsShape.With("params.auth must be an object")
		}
		if _, closed := canon.Members(r.Params.Auth, "scheme", "origin_proof", "origin_context"); !closed {
			return InvalidRequest.With("params.auth has an unknown member")
		}
	}
	r.Meta, err = ParseMeta(r.Params.Meta)
	return err
}

// Digest is the contentDigest of the request's method, meta and body. It is
// also the fingerprint that tells a retry from a conflict.
func (r *Request) Digest() (string, error) {
	body, bodyErr := canonical(r.Params.Body)
	meta, metaErr := canonical(r.Params.Meta)
	if bodyErr != nil || metaErr != nil {
		return "", InvalidParamsShape.With("the request has no canonical form: a number is out of range")
	}
	method := appendString(nil, r.Method)
	return contentDigest([]byte(`{"body":`), body, []byte(`,"meta":`), meta, []byte(`,"method":`), method, []byte("}")), nil
}

// canonical saves the copy of a value that is canonical already, such as a body of text alone.
func canonical(value []byte) ([]byte, error) {
	if canon.Check(value) == nil {
		return value, nil
	}
	return canon.Transform(value)
}

// Retarget returns the request with another target, and the rest of its meta
// as it was. A group's message goes to each member this way, and is turned back
// to check its proof.
func (r *Request) Retarget(target Target) (*Request, error) {
	var members map[string]jsontext.Value
	if err := json.Unmarshal(r.Params.Meta, &members); err != nil {
		return nil, err
	}
	members["target"] = canon.Must(target)
	meta, err := json.Marshal(members, json.Deterministic(true))
	if err != nil {
		return nil, err
	}
	moved := *r
	moved.Meta.Target = target
	moved.Params.Meta = meta
	return &moved, nil
}
