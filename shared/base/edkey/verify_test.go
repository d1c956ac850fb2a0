package edkey

import (
	"crypto/ed25519"
	"crypto/sha512"
	"encoding/hex"
	"math/big"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"filippo.io/edwards25519"
)

type dice struct{ *rand.ChaCha8 }

func newDice() dice { return dice{rand.NewChaCha8([32]byte{1})} }

func (d dice) bytes(n int) []byte {
	b := make([]byte, n)
	_, _ = d.Read(b)
	return b
}

func (d dice) scalar() *edwards25519.Scalar {
	s, _ := edwards25519.NewScalar().SetUniformBytes(d.bytes(64))
	return s
}

func (d dice) key() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(d.bytes(32)) }

// agree returns crypto/ed25519's answer, and fails if the comb's is another.
func agree(t *testing.T, key Public, c *comb, message, signature []byte) bool {
	t.Helper()
	want := ed25519.Verify(key.Bytes(), message, signature)
	if got := key.verifyWith(c, message, signature); got != want {
		t.Fatalf("the comb says %v of key %x, message %x and signature %x", got, key.Bytes(), message, signature)
	}
	return want
}

// smallOrder returns the eight points whose order divides eight.
func smallOrder(t *testing.T) (points []*edwards25519.Point) {
	raw, _ := hex.DecodeString("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a")
	generator, err := new(edwards25519.Point).SetBytes(raw)
	if err != nil {
		t.Fatal(err)
	}
	points = append(points, edwards25519.NewIdentityPoint())
	for i := range 7 {
		points = append(points, new(edwards25519.Point).Add(points[i], generator))
	}
	return points
}

// signAs signs with a chosen nonce and a chosen spelling of R.
func signAs(key Public, secret, nonce *edwards25519.Scalar, r, message []byte) []byte {
	digest := sha512.Sum512(slices.Concat(r, key.Bytes(), message))
	h, _ := edwards25519.NewScalar().SetUniformBytes(digest[:])
	return slices.Concat(r, h.MultiplyAdd(h, secret, nonce).Bytes())
}

func TestACombMultipliesAsTheLibraryDoes(t *testing.T) {
	d := newDice()
	zero := edwards25519.NewScalar()
	one, _ := edwards25519.NewScalar().SetCanonicalBytes(append([]byte{1}, make([]byte, 31)...))
	scalars := []*edwards25519.Scalar{zero, edwards25519.NewScalar().Negate(one), one}
	for range 252 {
		last := scalars[len(scalars)-1]
		scalars = append(scalars, edwards25519.NewScalar().Add(last, last))
	}
	for _, small := range smallOrder(t) {
		point := new(edwards25519.Point).ScalarBaseMult(d.scalar())
		point.Add(point, small)
		c, negated := newComb(point), new(edwards25519.Point).Negate(point)
		for _, edge := range scalars {
			for _, pair := range [][2]*edwards25519.Scalar{{edge, d.scalar()}, {d.scalar(), edge}} {
				want := new(edwards25519.Point).VarTimeDoubleScalarBaseMult(pair[1], negated, pair[0])
				if difference(pair[0], baseComb(), pair[1], c).Equal(want) != 1 {
					t.Fatalf("wrong for the scalars %x and %x", pair[0].Bytes(), pair[1].Bytes())
				}
			}
		}
	}
}

func TestACombRefusesEveryChangeToASignature(t *testing.T) {
	d := newDice()
	private, message := d.key(), d.bytes(16)
	key, signature := Of(private), ed25519.Sign(private, message)
	c := key.newComb()
	if !agree(t, key, c, message, signature) {
		t.Fatal("a good signature is refused")
	}
	for _, changed := range [][]byte{signature, message} {
		for bit := range 8 * len(changed) {
			changed[bit/8] ^= 1 << (bit % 8)
			if agree(t, key, c, message, signature) {
				t.Fatalf("bit %d does not count", bit)
			}
			changed[bit/8] ^= 1 << (bit % 8)
		}
	}
	for _, wrong := range [][]byte{nil, signature[:32], signature[:63], slices.Concat(signature, []byte{0}), plusOrder(signature)} {
		if agree(t, key, c, message, wrong) {
			t.Fatalf("%x is accepted", wrong)
		}
	}
}

// plusOrder adds the group's order to S, which leaves the equation true.
func plusOrder(signature []byte) []byte {
	order, _ := new(big.Int).SetString("1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed", 16)
	s := slices.Clone(signature[32:])
	slices.Reverse(s)
	order.Add(order, new(big.Int).SetBytes(s)).FillBytes(s)
	slices.Reverse(s)
	return slices.Concat(signature[:32], s)
}

// Verifiers differ on these. A server that took one which readers refuse would
// accept mail that nobody can read.
func TestACombAgreesOnPointsWithAPartOfSmallOrder(t *testing.T) {
	d := newDice()
	answers := map[bool]int{}
	for _, inKey := range smallOrder(t) {
		secret := d.scalar()
		point := new(edwards25519.Point).ScalarBaseMult(secret)
		key, err := Parse(point.Add(point, inKey).Bytes())
		if err != nil {
			t.Fatal(err)
		}
		c := key.newComb()
		for _, inR := range smallOrder(t) {
			for _, nonce := range []*edwards25519.Scalar{edwards25519.NewScalar(), d.scalar(), d.scalar(), d.scalar()} {
				r := new(edwards25519.Point).ScalarBaseMult(nonce)
				message := d.bytes(8)
				answers[agree(t, key, c, message, signAs(key, secret, nonce, r.Add(r, inR).Bytes(), message))]++
			}
		}
	}
	if answers[true] < 16 || answers[false] < 16 {
		t.Fatalf("the cases are one-sided: %v", answers)
	}
}

func TestACombRefusesAnotherSpellingOfR(t *testing.T) {
	secret := newDice().scalar()
	key, _ := Parse(new(edwards25519.Point).ScalarBaseMult(secret).Bytes())
	c := key.newComb()
	for identity, canonical := range map[string]bool{
		"0100000000000000000000000000000000000000000000000000000000000000": true,
		"0100000000000000000000000000000000000000000000000000000000000080": false,
		"eeffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f": false,
	} {
		r, _ := hex.DecodeString(identity)
		if agree(t, key, c, nil, signAs(key, secret, edwards25519.NewScalar(), r, nil)) != canonical {
			t.Errorf("wrong for %s", identity)
		}
	}
}

func hasComb(key Public) bool {
	recent, known := signers.Peek(key)
	return known && recent.comb.Load() != nil
}

func TestOnlyGoodSignaturesEarnAComb(t *testing.T) {
	signers.Purge()
	d := newDice()
	private, other := d.key(), d.key()
	key := Of(private)
	for range 2 * combAfter {
		key.Verify(nil, ed25519.Sign(other, nil))
	}
	if signers.Contains(key) {
		t.Fatal("forgeries took a place")
	}
	var verifiers sync.WaitGroup
	for range 4 {
		verifiers.Go(func() {
			for range 2 * combAfter {
				if !key.Verify(nil, ed25519.Sign(private, nil)) || key.Verify(nil, ed25519.Sign(other, nil)) {
					t.Error("a wrong answer")
				}
			}
		})
	}
	verifiers.Wait()
	if !hasComb(key) {
		t.Fatal("a busy key has no comb")
	}
	for range recentKeys {
		newcomer := d.key()
		Of(newcomer).Verify(nil, ed25519.Sign(newcomer, nil))
	}
	if hasComb(key) || !key.Verify(nil, ed25519.Sign(private, nil)) {
		t.Fatal("a key that has gone quiet keeps its comb, or no longer verifies")
	}
}

func FuzzComb(f *testing.F) {
	private := newDice().key()
	key := Of(private)
	c := key.newComb()
	f.Add([]byte("hello"), []byte{})
	f.Add([]byte{}, append(make([]byte, 63), 0x10))
	f.Fuzz(func(t *testing.T, message, mask []byte) {
		signature := ed25519.Sign(private, message)
		for i := range min(len(mask), len(signature)) {
			signature[i] ^= mask[i]
		}
		agree(t, key, c, message, signature)
	})
}
