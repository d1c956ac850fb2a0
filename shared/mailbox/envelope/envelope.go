// Package envelope is the wire form of what a Router message says besides its
// body: its place in a conversation, its content type and its files. An envelope
// is the plaintext of a sealed body, so the server never sees one.
// docs/envelope.md describes it.
package envelope

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/waypost/waypost/shared/base/canon"
	"github.com/waypost/waypost/shared/base/usertext"
	"github.com/waypost/waypost/shared/mailbox/mailwire"
)

// An envelope is the mark, the version, a space, the header, a newline and the body.
const (
	mark    = "waypost-envelope/"
	version = "1"
)

// Limits of a header.
const (
	// MaxLabelBytes bounds a thread, a message ID and a content type.
	MaxLabelBytes = 256
	MaxNameBytes  = 1024
	MaxFiles      = 32
)

// Status says what kind of reply a message is.
type Status string

// The statuses.
const (
	Answer   Status = "answer"
	Progress Status = "progress"
	Failed   Status = "failed"
)

// Header is all that an envelope holds besides the body.
type Header struct {
	// Thread is the ID of the conversation's first message. That one leaves it out.
	Thread  string `json:"thread,omitzero"`
	ReplyTo string `json:"replyTo,omitzero"`
	// Status needs ReplyTo, and is Answer if a reply leaves it out.
	Status      Status `json:"status,omitzero"`
	WantsReply  bool   `json:"wantsReply,omitzero"`
	ContentType string `json:"contentType,omitzero"`
	Files       []File `json:"files,omitempty"`
	// Extra is a JSON object for programs, which Waypost does not read.
	Extra jsontext.Value `json:"extra,omitzero"`
}

// File describes a sealed file.
type File struct {
	// ID is the name under which the sender uploaded the ciphertext.
	ID string `json:"id"`
	// Name is the sender's text, and is not safe to use as a path.
	Name        string `json:"name"`
	ContentType string `json:"contentType,omitzero"`
	// Size is that of the plaintext and of the ciphertext.
	Size int64  `json:"size"`
	Key  Key    `json:"key"`
	Hash Digest `json:"sha256"`
}

// ErrVersion is an envelope of a version that this release does not know.
var ErrVersion = errors.New("its envelope is of a newer version; install a newer waypost")

// Wrap returns the bytes to send. With an empty header, that is the body itself,
// unless the body could be taken for an envelope.
func Wrap(header Header, body []byte) ([]byte, error) {
	if err := header.Check(); err != nil {
		return nil, err
	}
	line, err := json.Marshal(header)
	if err != nil {
		return nil, errors.New("a thread, ID, content type or file name is not UTF-8")
	}
	if string(line) == "{}" && !bytes.HasPrefix(body, []byte(mark)) {
		return body, nil
	}
	return bytes.Join([][]byte{[]byte(mark + version + " "), line, []byte("\n"), body}, nil), nil
}

var versionPattern = regexp.MustCompile(`^[1-9][0-9]{0,8}$`)

// Open undoes Wrap. Bytes that do not start as an envelope does are all body. It
// ignores the members that it does not know, and its errors quote nothing.
func Open(data []byte) (Header, []byte, error) {
	rest, isEnvelope := bytes.CutPrefix(data, []byte(mark))
	if !isEnvelope {
		return Header{}, data, nil
	}
	line, body, hasBody := bytes.Cut(rest, []byte("\n"))
	given, encoded, _ := bytes.Cut(line, []byte(" "))
	if string(given) != version && versionPattern.Match(given) {
		return Header{}, nil, ErrVersion
	}
	if string(given) != version || !hasBody || jsontext.Value(encoded).Kind() != '{' {
		return Header{}, nil, errors.New("its envelope is damaged")
	}
	var header Header
	if err := json.Unmarshal(encoded, &header); err != nil {
		return Header{}, nil, errors.New("its envelope is damaged")
	}
	if err := header.Check(); err != nil {
		return Header{}, nil, fmt.Errorf("its envelope is damaged: %w", err)
	}
	return header, body, nil
}

// Check refuses a header that no client may send.
func (h Header) Check() error {
	switch {
	case !IsLabel(h.Thread) || !IsLabel(h.ReplyTo) || !IsLabel(h.ContentType):
		return fmt.Errorf("a thread, an ID or a content type is at most %d bytes, with no control character", MaxLabelBytes)
	case h.Status != "" && h.Status != Answer && h.Status != Progress && h.Status != Failed:
		return errors.New("a status is answer, progress or failed")
	case h.Status != "" && h.ReplyTo == "":
		return errors.New("only a reply has a status")
	case h.Extra != nil && (h.Extra.Kind() != '{' || !h.Extra.IsValid()):
		return errors.New("extra is not a JSON object")
	case len(h.Files) > MaxFiles:
		return fmt.Errorf("a message has at most %d files", MaxFiles)
	}
	for i, file := range h.Files {
		if err := file.check(); err != nil {
			return fmt.Errorf("file %d %w", i+1, err)
		}
	}
	return nil
}

// IsLabel reports whether text can be a thread, a message ID or a content type.
func IsLabel(text string) bool {
	return len(text) <= MaxLabelBytes && !strings.ContainsFunc(text, usertext.IsControl)
}

func (f File) check() error {
	switch {
	case !mailwire.IsFileID(f.ID) || f.Key == Key{} || f.Hash == Digest{}:
		return errors.New("lacks a valid id, key or sha256")
	case f.Size < 0 || f.Size > mailwire.MaxFileBytes:
		return fmt.Errorf("is not from 0 to %d bytes", mailwire.MaxFileBytes)
	case len(f.Name) > MaxNameBytes || !IsLabel(f.ContentType):
		return errors.New("has a name or content type that is too long")
	}
	return nil
}

// Digest is the SHA-256 of a file's ciphertext.
type Digest [32]byte

// MarshalText writes unpadded base64url.
func (d Digest) MarshalText() ([]byte, error) { return canon.AppendBase64(nil, d[:]), nil }

// UnmarshalText reads unpadded base64url.
func (d *Digest) UnmarshalText(text []byte) error { return canon.DecodeBase64Into(d[:], text) }
