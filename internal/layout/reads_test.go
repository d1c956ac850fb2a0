package layout

import (
	"go/ast"
	"slices"
	"strings"
	"testing"
)

// inboxReads finds the calls in a file of the form x.Store.Read(…).
func inboxReads(file source) (methods []string) {
	for node := range ast.Preorder(file.File) {
		method, isMember := node.(*ast.SelectorExpr)
		if !isMember || !slices.Contains([]string{"Read", "Inbox", "Heads", "Wait"}, method.Sel.Name) {
			continue
		}
		field, isField := method.X.(*ast.SelectorExpr)
		if isField && strings.EqualFold(field.Sel.Name, "store") {
			methods = append(methods, method.Sel.Name)
		}
	}
	return methods
}

func TestInboxesAreReadThroughOnePackage(t *testing.T) {
	inside := 0
	for _, file := range sources(t, "shared", "cmd", "functions") {
		methods := inboxReads(file)
		switch {
		case file.folder() == "core/inbox":
			inside += len(methods)
		case len(methods) > 0 && !strings.HasPrefix(file.folder(), "store"):
			t.Errorf("%s calls the store's %v, and should go through core/inbox", file.path, methods)
		}
	}
	if inside == 0 {
		t.Error("not even the reads of core/inbox were found")
	}
}
