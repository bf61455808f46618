package main

import "fmt"

// languageRows time items and blobs on the SDKs that the headline rows for those leave out.
var languageRows = []row{
	itemRow("Go", goWorker("wproto"), barePHP),
	itemRow("Python", pythonMatrix, bareLines("Python", "python3", "python/bare_items.py"), barePHP),
	itemRow("Node", nodeMatrix, bareLines("Node", "node", "node/bare_items.js"), barePHP),
	blobRow("Python", 1, pythonMatrix),
	blobRow("Node", 1, nodeMatrix),
}

var (
	pythonMatrix = []string{"python3", "python/matrix.py"}
	nodeMatrix   = []string{"node", "node/matrix.js"}
	barePHP      = bareLines("PHP", "php", "php/bare_items.php")
)

func itemRow(language string, command []string, peers ...contender) row {
	return versus("items from "+language, 0.5, streaming(command), peers...)
}

func blobRow(language string, mib int, command []string) row {
	return versus(fmt.Sprintf("%d MiB of bytes, %s", mib, language), 1,
		blobEcho(mib<<20, "echo", command), echoing("lock-step on PHP", mib<<20, startFrameEcho))
}
