package checkpoint

import (
	"go/ast"
	"go/parser"
	gotoken "go/token"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"dispatch-slurm/launcher/launchfile"
)

func TestEveryValidNameHasAFramework(t *testing.T) {
	field, _ := reflect.TypeFor[launchfile.Checkpoint]().FieldByName("Framework")
	valid := slices.Sorted(strings.SplitSeq(field.Tag.Get("enum"), ","))
	if built := slices.Sorted(maps.Keys(frameworks)); !slices.Equal(built, valid) {
		t.Errorf("the launch file accepts %v, and the frameworks are %v", valid, built)
	}
	// A framework either needs a rule or refuses one, unless launchfile's list lacks it.
	for _, name := range valid {
		_, without := Open(launchfile.Checkpoint{Root: "out", Framework: name})
		_, with := Open(launchfile.Checkpoint{Root: "out", Framework: name, Complete: []string{"DONE"}})
		if (without == nil) == (with == nil) {
			t.Errorf("%s gives %v without complete and %v with it, want exactly one error", name, without, with)
		}
	}
}

func TestNoCodeAsksWhichFrameworkItHas(t *testing.T) {
	files := 0
	for _, top := range []string{"launcher", "adapter", "templates"} {
		err := filepath.WalkDir(filepath.Join("..", "..", top), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			files++
			for _, at := range frameworkTests(t, path, nil) {
				t.Errorf("%s asks which framework it has; add a method or a trait to the interface", at)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if files < 100 {
		t.Errorf("found only %d source files", files)
	}
}

func TestFrameworkTestsAreRecognised(t *testing.T) {
	for statement, want := range map[string]bool{
		`_ = st.config.Framework == "manual"`:               true,
		`_ = "hf" != name`:                                  true,
		`_ = c.Framework == manualName`:                     true,
		`switch name { case "dcp": }`:                       true,
		`switch c.Framework { case other: }`:                true,
		`_ = slices.Contains([]string{"hf", "dcp"}, name)`:  true,
		`_ = strings.HasPrefix(c.Framework, "light")`:       true,
		`_, ok := st.framework.(interface{ stepInside() })`: true,
		`switch f.(type) { case generic: }`:                 true,
		`_, ok := f.(dcp)`:                                  true,
		`_ = c.Framework == ""`:                             false,
		`_ = c.Framework != found.Framework`:                false,
		`c.framework = "hf"`:                                false,
		`_ = frameworks[c.Framework]`:                       false,
	} {
		found := frameworkTests(t, "sample.go", "package p; func _() { "+statement+" }")
		if got := len(found) > 0; got != want {
			t.Errorf("%s: recognised is %v, want %v", statement, got, want)
		}
	}
}

// frameworkTests returns the places in a Go file that compare a framework's name or assert its type.
func frameworkTests(t *testing.T, path string, source any) (places []gotoken.Position) {
	positions := gotoken.NewFileSet()
	file, err := parser.ParseFile(positions, path, source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	ast.Inspect(file, func(node ast.Node) bool {
		if slices.ContainsFunc(compared(node), namesFramework) {
			places = append(places, positions.Position(node.Pos()))
		}
		return true
	})
	return places
}

// compared returns the expressions that a node compares. A test for a missing value compares nothing.
func compared(node ast.Node) []ast.Expr {
	switch node := node.(type) {
	case *ast.BinaryExpr:
		literal, _ := node.Y.(*ast.BasicLit)
		if isField(node.X) && isField(node.Y) {
			return nil // whether two settings agree
		}
		if (node.Op == gotoken.EQL || node.Op == gotoken.NEQ) && (literal == nil || literal.Value != `""`) {
			return []ast.Expr{node.X, node.Y}
		}
	case *ast.SwitchStmt:
		return []ast.Expr{node.Tag}
	case *ast.CaseClause:
		return node.List
	case *ast.TypeAssertExpr:
		return []ast.Expr{node.X, node.Type}
	case *ast.CallExpr:
		searches := []string{"Contains", "Index", "HasPrefix", "HasSuffix", "EqualFold", "MatchString"}
		if function, ok := node.Fun.(*ast.SelectorExpr); ok && slices.Contains(searches, function.Sel.Name) {
			return node.Args
		}
	}
	return nil
}

func isField(expression ast.Expr) bool {
	field, ok := expression.(*ast.SelectorExpr)
	return ok && field.Sel.Name == "Framework"
}

// namesFramework reports whether an expression is a framework's name or type, or a field that holds one.
func namesFramework(expression ast.Expr) bool {
	switch expression := expression.(type) {
	case *ast.BasicLit:
		text, _ := strconv.Unquote(expression.Value)
		// These two are also programs that start workers, which other code has to recognise.
		return frameworks[text] != nil && text != "accelerate" && text != "deepspeed"
	case *ast.Ident:
		return frameworks[expression.Name] != nil
	case *ast.SelectorExpr:
		return strings.EqualFold(expression.Sel.Name, "framework")
	case *ast.CompositeLit:
		return slices.ContainsFunc(expression.Elts, namesFramework)
	}
	return false
}
