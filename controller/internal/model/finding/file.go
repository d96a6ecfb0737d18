package finding

func fileError(code, cause, fix string) Kind {
	return define(Kind{Code: code, Area: AreaFile, Blocking: true, Cause: cause, Fix: fix})
}

func fileWarning(code, cause, fix string) Kind {
	return define(Kind{Code: code, Area: AreaFile, Warning: true, Cause: cause, Fix: fix})
}

// Mistakes in reading the cluster file.
var (
	FileUnreadable = fileError("file-unreadable", "The file is missing, empty, or not text.",
		"Name the cluster file with -f, or write one with `hkctl init`.")
	FileTooLarge = fileError("file-too-large", "The file is over 1 MiB without its `content` texts, nests over 64 levels, or its aliases expand to over 200,000 values or 8 MiB. Or it has over 1,000 pools, its manifests take over 16 MiB, or the files of the nodes over 8 MiB. The cluster file's reference lists every limit.",
		"Move large manifests and files out of it, and refer to them by path.")
	FileSyntax = fileError("file-syntax", "The file is not one valid YAML document.",
		"Check the indentation and quotes on this line and the one before it.")
	FileVersion = fileError("file-version", "The file's version is not one that this hkctl reads.",
		"Write `version: 1`, or use a newer hkctl.")
	FileKeyUnknown = fileError("key-unknown", "A key is not part of the cluster file, or is in the wrong place.",
		"Remove it, or see `hkctl schema` for the keys.")
	FileKeyDuplicate = fileError("key-duplicate", "A mapping has one key twice.", "Keep one of the two.")
	FileKeyMissing   = fileError("key-missing", "A required key is missing or has no value.", "Add the key.")
	FileValue        = fileError("value-invalid", "A value has the wrong form or is out of range.", "Correct the value.")
	FileSecret       = fileError("secret-unresolved", "The variable or file that holds a secret is missing or empty.",
		"Set the variable, or create the file.")
	FileLocal = fileError("local-file-invalid", "A manifest, kustomization or other local file cannot be read or rendered.",
		"Correct the path, which is relative to the cluster file, or the file that it names.")
)

// Mistakes in what the cluster file asks for.
var (
	FileName = fileError("name-invalid", "A name cannot be part of a server's or node's name, is too long for one, or is used twice.",
		"Use a short, unique name of lower-case letters, digits and dashes.")
	FileLabel = fileError("label-invalid", "Kubernetes or Hetzner would refuse a label.",
		"Use at most 63 letters, digits, dashes, underscores and dots, with a letter or digit at each end.")
	FileTaint = fileError("taint-invalid", "Kubernetes would refuse a taint.",
		"Write it as key=value:NoSchedule, with a key and value that would suit a label.")
	FileAnnotation = fileError("annotation-invalid", "Kubernetes would refuse an annotation.",
		"Use a key that would suit a label, and at most 256 KiB in all.")
	FileCount = fileError("count-invalid", "A number of servers is impossible.", "Correct the count.")
	FileRange = fileError("range-invalid", "An address range is unusable, too small, or overlaps another.",
		"Use separate private ranges, such as 10.0.0.0/16, 10.42.0.0/16 and 10.43.0.0/16.")
	FileFirewall = fileError("firewall-rule-invalid", "Hetzner would refuse a firewall rule.", "Correct the rule.")
	FileLimit    = fileError("limit-exceeded", "The file asks for more than Hetzner allows.", "Ask for less.")
	FileConflict = fileError("settings-conflict", "Two settings cannot both hold.", "Change one of them.")
	FilePin      = fileError("version-invalid", "A version of k3s or of a chart is malformed, or would float.", "Give an exact version.")
	FileK3sKey   = fileError("k3s-key-invalid", "A k3s key is hkctl's to set, is for the other role, or has a value that k3s would refuse.",
		"Remove the key.")
)

// Warnings about the cluster file.
var (
	FileEvenControlPlanes = fileWarning("control-planes-even", "An even number of etcd members survives no more failures than one fewer.",
		"Use 1, 3 or 5 control planes.")
	FileK3sKeyUnknown = fileWarning("k3s-key-unknown", "hkctl does not know a k3s key, a kubelet flag or a name under `disable`. It may be newer than hkctl.",
		"Check it against `k3s server --help` or `k3s agent --help` for your version.")
	ImageDeprecated = fileWarning("image-deprecated", "Hetzner is withdrawing a pool's image. After that, the pool can neither grow nor replace a server.",
		"Choose a newer `os` or `image`.")
	FileRisk = fileWarning("setting-doubtful", "A setting is valid, but is unlikely to do what was meant.", "Check the setting.")
)
