package anp

import (
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/waypost/waypost/shared/base/canon"
)

// Profiles group methods. Those that start with x_ are outside the standard.
const (
	CoreProfile       = "anp.core.binding.v1"
	IdentityProfile   = "anp.identity.discovery.v1"
	FederationProfile = "anp.federation.relay.v1"
	DirectProfile     = "anp.direct.base.v1"
	InboxProfile      = "x_anpiocli.inbox.v1"
	WaypostProfile    = "x_waypost.v1"
)

// Security profiles.
const (
	TransportProtected = "transport-protected"
	DirectE2EE         = "direct-e2ee"
)

// Kinds of target.
const (
	AgentKind   = "agent"
	GroupKind   = "group"
	ServiceKind = "service"
)

const (
	// MaxIDBytes bounds the ID of a request, operation, message or device.
	MaxIDBytes = 256
	// MaxDIDBytes bounds a DID.
	MaxDIDBytes = 512
)

// Target is who or what a request is for.
type Target struct {
	Kind string `json:"kind"`
	DID  string `json:"did"`
}

// Meta is the part of a request that every method shares.
type Meta struct {
	Profile           string `json:"profile"`
	SecurityProfile   string `json:"security_profile"`
	SenderDID         string `json:"sender_did,omitzero"`
	Target            Target `json:"target,omitzero"`
	OperationID       string `json:"operation_id,omitzero"`
	MessageID         string `json:"message_id,omitzero"`
	ContentType       string `json:"content_type,omitzero"`
	CreatedAt         string `json:"created_at,omitzero"`
	SenderDeviceID    string `json:"sender_device_id,omitzero"`
	RecipientDeviceID string `json:"recipient_device_id,omitzero"`
	// Extensions holds the x_ members, and the obsolete anp_version and trace_id.
	Extensions map[string]jsontext.Value `json:",embed"` //nolint:staticcheck // it does not know this option yet
}

// Timestamp writes a time as the wire does.
func Timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// ParseMeta checks a meta object that Compact has passed.
func ParseMeta(object jsontext.Value) (Meta, error) {
	var m Meta
	// An unknown member and a bad target have codes of their own, so they are
	// reported before any other fault in decoding.
	decodeErr := json.Unmarshal(object, &m)
	for name := range m.Extensions {
		if !strings.HasPrefix(name, "x_") && name != "anp_version" && name != "trace_id" {
			return m, InvalidRequest.With("meta has the unknown member %.64q", name)
		}
	}
	members, _ := canon.Members(object, "target")
	if members[0] != nil && !validTarget(members[0]) {
		return m, InvalidTargetBinding.With("meta.target must be {kind, did}, with the kind agent, group or service")
	}
	if decodeErr != nil || m.Profile == "" || m.SecurityProfile == "" {
		return m, InvalidParamsShape.With("meta needs a profile and a security_profile, and its members are strings")
	}
	longest := max(len(m.OperationID), len(m.MessageID), len(m.ContentType), len(m.SenderDeviceID), len(m.RecipientDeviceID))
	if longest > MaxIDBytes || len(m.SenderDID) > MaxDIDBytes {
		return m, InvalidParamsShape.With("an ID in meta is over %d bytes, or its DID over %d", MaxIDBytes, MaxDIDBytes)
	}
	if m.CreatedAt == "" {
		return m, nil
	}
	if _, err := time.Parse(time.RFC3339, m.CreatedAt); err != nil {
		return m, InvalidParamsShape.With("meta.created_at is not an RFC 3339 time")
	}
	return m, nil
}

func validTarget(object []byte) bool {
	var t Target
	if err := json.Unmarshal(object, &t, json.RejectUnknownMembers(true)); err != nil {
		return false
	}
	knownKind := t.Kind == AgentKind || t.Kind == GroupKind || t.Kind == ServiceKind
	return knownKind && IsDID(t.DID) && len(t.DID) <= MaxDIDBytes
}

// IsDID tells a DID from an agent's name or ID. It does not check that it is well formed.
func IsDID(address string) bool { return strings.HasPrefix(address, "did:") }
