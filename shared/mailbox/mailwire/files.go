package mailwire

import (
	"strings"

	"github.com/waypost/waypost/shared/sharness"
)

// The routes of sealed files. Each answers with a FileAnswer.
const (
	CreateFilePath = "/x/v1/files:create"
	CommitFilePath = "/x/v1/files:commit"
	OpenFilePath   = "/x/v1/files:open"
)

// MaxFileBytes bounds a file's ciphertext.
const MaxFileBytes = 64 << 20

// CreateFile asks where to upload a file's ciphertext.
type CreateFile struct {
	// ID is the sender's own name for the file: 16 to 64 characters of base64url.
	ID   string `json:"id"`
	Size int64  `json:"size"`
	// Recipients may download it, as the sender may.
	Recipients []sharness.AgentID `json:"recipients"`
}

// CommitFile makes an upload permanent.
type CommitFile struct {
	ID string `json:"id"`
	// SHA256 is the ciphertext's digest, in base64url without padding.
	SHA256 string `json:"sha256"`
}

// OpenFile asks for a ticket to download a file.
type OpenFile struct {
	Sender sharness.AgentID `json:"sender"`
	ID     string           `json:"id"`
}

// FileKind tells the results of the file routes apart.
type FileKind string

// The kinds of FileAnswer.
const (
	// FileSlot has the URL to which to PUT the ciphertext.
	FileSlot FileKind = "slot"
	// FileStored has Size and SHA256. A message may list the file for an hour.
	FileStored FileKind = "stored"
	// FileTicket has the URL to GET, the Ticket to bear, Size and SHA256.
	FileTicket FileKind = "ticket"

	// FileNotFound is a file or slot that is unknown, expired or not the caller's.
	FileNotFound FileKind = "not_found"
	// FileMismatch is an upload that is missing or has another size or digest.
	// The slot stays open.
	FileMismatch FileKind = "mismatch"
	// FileConflict is an ID that the sender has used for other bytes.
	FileConflict FileKind = "conflict"
	// FileTooLarge is a size above MaxFileBytes.
	FileTooLarge FileKind = "too_large"
)

// FileAnswer is the result of each file route.
type FileAnswer struct {
	Kind   FileKind `json:"kind"`
	URL    string   `json:"url,omitzero"`
	Ticket string   `json:"ticket,omitzero"`
	Size   int64    `json:"size,omitzero"`
	SHA256 string   `json:"sha256,omitzero"`
}

// IsFileID reports whether text is 16 to 64 characters of base64url.
func IsFileID(text string) bool {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	return len(text) >= 16 && len(text) <= 64 && strings.Trim(text, alphabet) == ""
}
