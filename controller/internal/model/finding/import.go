package finding

// Why an import is refused.
var (
	ImportUnreadable = define(Kind{Code: "import-unreadable", Area: AreaImport, Blocking: true,
		Cause: "The path holds no configuration of kube-hetzner, hetzner-k3s or KubeOne, holds several, or one that cannot be parsed.",
		Fix:   "Name the file with the kube-hetzner module, the hetzner-k3s file or the KubeOne manifest."})
	ImportUnresolved = define(Kind{Code: "import-unresolved", Area: AreaImport, Blocking: true,
		Cause: "A setting that the cluster needs depends on a variable, a file or a resource that has no value here.",
		Fix:   "Supply it with --var NAME=VALUE, or write the value in its place."})
	ImportInvalid = define(Kind{Code: "import-invalid", Area: AreaImport, Blocking: true,
		Cause: "A setting has a value that could not work, and there is no one right way to mend it.",
		Fix:   "Correct it in the source, and import again."})
	ImportRunaway = define(Kind{Code: "import-runaway", Area: AreaImport, Blocking: true,
		Cause: "An expression nests too deeply, or makes far more values than any cluster needs.",
		Fix:   "Simplify the expression, or write its value in its place."})
)

// Notes on an import.
var (
	ImportMended = define(Kind{Code: "import-mended", Area: AreaImport, Warning: true,
		Cause: "A setting was changed so that it works.", Fix: "Check it in the new file."})
	ImportNotNeeded = define(Kind{Code: "import-not-needed", Area: AreaImport, Warning: true,
		Cause: "A setting has no job to do in hkctl.", Fix: "Nothing needs doing."})
	ImportUnsupported = define(Kind{Code: "import-unsupported", Area: AreaImport, Warning: true,
		Cause: "A setting was left out, since hkctl has nothing like it or does not know it.", Fix: "Check that the new cluster can do without it."})
	ImportChoose = define(Kind{Code: "import-choose", Area: AreaImport, Warning: true,
		Cause: "The source does not say, or names something that is no longer offered.", Fix: "Choose it in the new file before you apply."})
	ImportSecret = define(Kind{Code: "import-secret", Area: AreaImport, Warning: true,
		Cause: "A secret was kept out of the new file.", Fix: "Set the variable before you apply."})
)
