package layout

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/waypost/waypost/"

// layers lists the folders of shared/ from the top down, as docs/design.md does.
var layers = [][]string{
	{"bridge"},
	{"operator"},
	{"aws", "embedded"},
	{"features"},
	{"client"},
	{"mailbox", "webhook", "socket"},
	{"anp"},
	{"sharness"},
	{"core"},
	{"store"},
	{"base"},
}

// wireForms are the packages that the server and the SDK share. They import
// only each other and base.
var wireForms = []string{
	"anp", "anp/attachment/manifest", "anp/did", "anp/group/groupwire", "anp/prekey/bundle",
	"mailbox/block/senders", "mailbox/envelope", "mailbox/mailwire",
	"sharness", "sharness/sealed", "socket/bell", "webhook/receiver",
}

// usesAWS lists the packages below shared/ that may import an AWS library.
var usesAWS = []string{"aws", "operator", "store/dynamo", "store/blob/bucket"}

func top(folder string) string {
	name, _, _ := strings.Cut(folder, "/")
	return name
}

func layerOf(folder string) int {
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, top(folder)) })
}

func isWireOrBase(folder string) bool {
	return top(folder) == "base" || slices.Contains(wireForms, folder)
}

// checkImport judges one import of a package below shared/.
func checkImport(from, imported string) error {
	if strings.HasPrefix(imported, "github.com/aws/") {
		within := func(folder string) bool { return strings.HasPrefix(from+"/", folder+"/") }
		if !slices.ContainsFunc(usesAWS, within) {
			return errors.New("it must work without AWS")
		}
	}
	own, isOurs := strings.CutPrefix(imported, module)
	if !isOurs {
		return nil
	}
	to, isShared := strings.CutPrefix(own, "shared/")
	switch {
	case !isShared:
		return errors.New("shared/ imports nothing outside it")
	case slices.Contains(wireForms, from) && !isWireOrBase(to):
		return errors.New("a wire form imports only wire forms and base")
	case top(from) == top(to):
		return nil
	case top(from) == "client" && !isWireOrBase(to):
		return errors.New("the SDK imports only base and what wireForms lists")
	case top(from) == "bridge" && top(to) != "client" && top(to) != "base":
		return errors.New("a bridge is built on the SDK and base alone")
	case layerOf(to) <= layerOf(from):
		return fmt.Errorf("%s is not below %s", top(to), top(from))
	}
	return nil
}

func TestImportsPointDown(t *testing.T) {
	for _, file := range sources(t, "shared") {
		if layerOf(file.folder()) < 0 {
			t.Errorf("%s is in no layer", file.path)
		}
		for _, spec := range file.Imports {
			if err := checkImport(file.folder(), strings.Trim(spec.Path.Value, `"`)); err != nil {
				t.Errorf("%s imports %s: %v", file.path, spec.Path.Value, err)
			}
		}
	}
}

func TestWrongImportsAreCaught(t *testing.T) {
	for from, imported := range map[string]string{
		"core/quota":      module + "shared/anp/did",
		"base/web":        module + "shared/store",
		"socket":          module + "shared/webhook",
		"client":          module + "shared/core/inbox",
		"bridge/mcp":      module + "shared/anp",
		"anp/did":         module + "shared/anp/rpc",
		"store":           module + "internal/testbed",
		"sharness/router": "github.com/aws/aws-lambda-go/events",
	} {
		if checkImport(from, imported) == nil {
			t.Errorf("%s may import %s", from, imported)
		}
	}
}

func TestNoBinaryLinksATestRig(t *testing.T) {
	for _, file := range sources(t, "cmd", "functions") {
		for _, spec := range file.Imports {
			if strings.Contains(spec.Path.Value, module+"internal/") {
				t.Errorf("%s imports %s", file.path, spec.Path.Value)
			}
		}
	}
}
