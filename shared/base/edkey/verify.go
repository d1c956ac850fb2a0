package edkey

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha512"
	"sync/atomic"

	"filippo.io/edwards25519"
	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// recentKeys bounds the combs of one process to 10 MiB.
	recentKeys = 256
	// combAfter is how many good signatures earn a key its comb. Making one costs a
	// few verifications, and more than halves each later one.
	combAfter = 16
)

// signer is a key that has lately made a good signature.
type signer struct {
	signatures atomic.Int64
	comb       atomic.Pointer[comb]
}

var signers, _ = lru.New[Public, *signer](recentKeys) // fails only for a size below one

// Verify checks a signature, and gives the answer that crypto/ed25519 gives. That
// uses the cofactorless equation, and refuses an R or S that is not canonical.
func (k Public) Verify(message, signature []byte) bool {
	if k == (Public{}) {
		return false
	}
	recent, known := signers.Get(k)
	if known && recent.comb.Load() != nil {
		return k.verifyWith(recent.comb.Load(), message, signature)
	}
	if !ed25519.Verify(k.point[:], message, signature) {
		return false
	}
	if !known {
		recent = new(signer)
		signers.Add(k, recent)
	}
	if recent.signatures.Add(1) == combAfter {
		recent.comb.Store(k.newComb())
	}
	return true
}

// newComb is for a key that has verified a signature, and so is a point.
func (k Public) newComb() *comb {
	point, err := new(edwards25519.Point).SetBytes(k.point[:])
	if err != nil {
		panic(err)
	}
	return newComb(point)
}

// verifyWith is section 5.1.7 of RFC 8032, given the comb of the key A: the
// signature R‖S is good if R is the encoding of [S]B − [h]A.
func (k Public) verifyWith(ofKey *comb, message, signature []byte) bool {
	if len(signature) != ed25519.SignatureSize {
		return false
	}
	r := signature[:32]
	s, err := edwards25519.NewScalar().SetCanonicalBytes(signature[32:])
	if err != nil {
		return false
	}
	hash := sha512.New()
	hash.Write(r)
	hash.Write(k.point[:])
	hash.Write(message)
	h, err := edwards25519.NewScalar().SetUniformBytes(hash.Sum(nil))
	if err != nil {
		return false
	}
	return bytes.Equal(r, difference(s, baseComb(), h, ofKey).Bytes())
}
