package terraform

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"net/netip"
	"path"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
)

// functions are the usual ones of Terraform's language. Those that read files add to out why they could not.
func (f *Folder) functions(at hcl.Range, out *result) map[string]function.Function {
	keep := func(r result) (cty.Value, error) { out.addGaps(r.gaps...); return r.value, nil }
	guard := func(fn function.Function, size func([]cty.Value) int) function.Function {
		return f.run.guarded(at, fn, size)
	}
	text, dynamic := cty.String, cty.DynamicPseudoType
	same := define(func(a []cty.Value) (cty.Value, error) { return a[0], nil }, dynamic)
	return map[string]function.Function{
		"abs": stdlib.AbsoluteFunc, "ceil": stdlib.CeilFunc, "floor": stdlib.FloorFunc, "max": stdlib.MaxFunc, "min": stdlib.MinFunc,
		"pow": stdlib.PowFunc, "parseint": stdlib.ParseIntFunc, "signum": stdlib.SignumFunc,
		"chomp": stdlib.ChompFunc, "lower": stdlib.LowerFunc, "upper": stdlib.UpperFunc, "title": stdlib.TitleFunc, "substr": stdlib.SubstrFunc,
		"trim": stdlib.TrimFunc, "trimspace": stdlib.TrimSpaceFunc, "trimprefix": stdlib.TrimPrefixFunc, "trimsuffix": stdlib.TrimSuffixFunc,
		"split": stdlib.SplitFunc, "regex": stdlib.RegexFunc, "regexall": stdlib.RegexAllFunc,
		"chunklist": stdlib.ChunklistFunc, "coalescelist": stdlib.CoalesceListFunc, "compact": stdlib.CompactFunc, "concat": stdlib.ConcatFunc,
		"contains": stdlib.ContainsFunc, "element": stdlib.ElementFunc, "flatten": stdlib.FlattenFunc, "keys": stdlib.KeysFunc,
		"merge": stdlib.MergeFunc, "range": stdlib.RangeFunc, "reverse": stdlib.ReverseListFunc, "slice": stdlib.SliceFunc,
		"sort": stdlib.SortFunc, "values": stdlib.ValuesFunc, "zipmap": stdlib.ZipmapFunc,
		"setunion": stdlib.SetUnionFunc, "setsubtract": stdlib.SetSubtractFunc, "setintersection": stdlib.SetIntersectionFunc,
		"jsonencode": stdlib.JSONEncodeFunc, "yamlencode": stdlib.JSONEncodeFunc, // JSON is YAML, and the text is only parsed again.
		"try": tryfunc.TryFunc, "can": tryfunc.CanFunc, "sensitive": same, "nonsensitive": same,
		"tostring": stdlib.MakeToFunc(text), "tonumber": stdlib.MakeToFunc(cty.Number), "tobool": stdlib.MakeToFunc(cty.Bool),
		"tolist": stdlib.MakeToFunc(cty.List(dynamic)), "toset": stdlib.MakeToFunc(cty.Set(dynamic)), "tomap": stdlib.MakeToFunc(cty.Map(dynamic)),

		"format": guard(stdlib.FormatFunc, formatSize), "formatlist": guard(stdlib.FormatListFunc, formatSize),
		"join": guard(stdlib.JoinFunc, product), "setproduct": guard(stdlib.SetProductFunc, func(a []cty.Value) int { return 64 * product(a) }),
		"distinct": guard(stdlib.DistinctFunc, func(a []cty.Value) int { return 16 * product(a) * product(a) }),
		"indent":   guard(stdlib.IndentFunc, indentSize), "replace": guard(define(replace, text, text, text), replaceSize),

		"length": define(length, dynamic), "lookup": variadic(lookup), "coalesce": variadic(coalesce), "one": define(one, dynamic),
		"sum": define(fold(cty.Zero, cty.Value.Add), cty.List(cty.Number)), "alltrue": define(fold(cty.True, cty.Value.And), cty.List(cty.Bool)),
		"anytrue": define(fold(cty.False, cty.Value.Or), cty.List(cty.Bool)), "index": define(indexOf, dynamic, dynamic),
		"startswith": test(strings.HasPrefix), "endswith": test(strings.HasSuffix), "strcontains": test(strings.Contains),
		"yamldecode": define(decode, text), "jsondecode": define(decode, text), "base64decode": define(base64Decode, text),
		"base64encode": rewrite(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }),
		"basename":     rewrite(path.Base), "dirname": rewrite(path.Dir), "pathexpand": same, "abspath": same,
		"cidrsubnet": define(cidrSubnet, text, cty.Number, cty.Number), "cidrhost": define(cidrHost, text, cty.Number),

		"fileexists": define(func(a []cty.Value) (cty.Value, error) { return cty.BoolVal(f.run.exists(a[0].AsString())), nil }, text),
		"file":       define(func(a []cty.Value) (cty.Value, error) { return keep(f.run.file(a[0].AsString(), at)) }, text),
		"templatefile": define(func(a []cty.Value) (cty.Value, error) {
			return keep(f.template(a[0].AsString(), a[1].AsValueMap(), at))
		}, text, dynamic),
	}
}

type implementation func([]cty.Value) (cty.Value, error)

// define makes a function. cty turns a panic over an argument of the wrong kind into an error.
func define(run implementation, types ...cty.Type) function.Function {
	spec := specOf(run)
	for _, kind := range types {
		spec.Params = append(spec.Params, function.Parameter{Type: kind})
	}
	return function.New(spec)
}

func variadic(run implementation) function.Function {
	spec := specOf(run)
	spec.VarParam = &function.Parameter{Type: cty.DynamicPseudoType, AllowNull: true, AllowDynamicType: true, AllowUnknown: true}
	return function.New(spec)
}

func specOf(run implementation) *function.Spec {
	return &function.Spec{
		Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) { return run(args) },
	}
}

func test(check func(string, string) bool) function.Function {
	return define(func(a []cty.Value) (cty.Value, error) {
		return cty.BoolVal(check(a[0].AsString(), a[1].AsString())), nil
	}, cty.String, cty.String)
}

func rewrite(change func(string) string) function.Function {
	return define(func(a []cty.Value) (cty.Value, error) { return cty.StringVal(change(a[0].AsString())), nil }, cty.String)
}

func length(a []cty.Value) (cty.Value, error) {
	if a[0].Type() == cty.String {
		return stdlib.Strlen(a[0])
	}
	return cty.NumberIntVal(int64(a[0].LengthInt())), nil
}

func lookup(a []cty.Value) (cty.Value, error) {
	if !a[0].IsKnown() || !a[1].IsKnown() {
		return cty.DynamicVal, nil
	}
	if value, ok := a[0].AsValueMap()[a[1].AsString()]; ok {
		return value, nil
	}
	if len(a) < 3 {
		return cty.NilVal, errors.New("no such key")
	}
	return a[2], nil
}

func coalesce(a []cty.Value) (cty.Value, error) {
	for _, value := range a {
		if !value.IsNull() && !value.RawEquals(cty.StringVal("")) {
			return value, nil
		}
	}
	return cty.NilVal, errors.New("every argument is empty")
}

func one(a []cty.Value) (cty.Value, error) {
	if a[0].LengthInt() > 1 {
		return cty.NilVal, errors.New("more than one item")
	}
	return append(a[0].AsValueSlice(), cty.NullVal(cty.DynamicPseudoType))[0], nil
}

func indexOf(a []cty.Value) (cty.Value, error) {
	for i, value := range a[0].Elements() {
		if value.RawEquals(a[1]) {
			return i, nil
		}
	}
	return cty.NilVal, errors.New("no such item")
}

func fold(start cty.Value, step func(cty.Value, cty.Value) cty.Value) implementation {
	return func(a []cty.Value) (cty.Value, error) {
		total := start
		for _, value := range a[0].Elements() {
			total = step(total, value)
		}
		return total, nil
	}
}

func replace(a []cty.Value) (cty.Value, error) {
	if old := a[1].AsString(); len(old) > 1 && old[0] == '/' && strings.HasSuffix(old, "/") {
		return stdlib.RegexReplace(a[0], cty.StringVal(old[1:len(old)-1]), a[2])
	}
	return stdlib.Replace(a[0], a[1], a[2])
}

func decode(a []cty.Value) (cty.Value, error) {
	root, found := yamldoc.Parse([]byte(a[0].AsString()))
	if root == nil {
		return cty.NilVal, found.Err()
	}
	return fromJSON(root.JSON()), nil
}

func base64Decode(a []cty.Value) (cty.Value, error) {
	data, err := base64.StdEncoding.DecodeString(a[0].AsString())
	return cty.StringVal(strings.ToValidUTF8(string(data), "?")), err
}

// offset gives the n-th part of an IPv4 range that is cut into parts with so many more bits, or into addresses.
func offset(prefix, more, n cty.Value) (netip.Prefix, error) {
	base, err := netip.ParsePrefix(prefix.AsString())
	extra, number := 32-base.Bits(), uint32(0)
	if more != cty.NilVal {
		err = errors.Join(err, gocty.FromCtyValue(more, &extra))
	}
	if err = errors.Join(err, gocty.FromCtyValue(n, &number)); err != nil {
		return base, err
	}
	bits := base.Bits() + extra
	if !base.Addr().Is4() || extra < 0 || bits > 32 || uint64(number) >= 1<<extra {
		return base, errors.New("outside the range")
	}
	first := binary.BigEndian.Uint32(base.Masked().Addr().AsSlice()) + number<<(32-bits)
	return netip.PrefixFrom(netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, first))), bits), nil
}

func cidrSubnet(a []cty.Value) (cty.Value, error) {
	part, err := offset(a[0], a[1], a[2])
	return cty.StringVal(part.String()), err
}

func cidrHost(a []cty.Value) (cty.Value, error) {
	part, err := offset(a[0], cty.NilVal, a[1])
	return cty.StringVal(part.Addr().String()), err
}
