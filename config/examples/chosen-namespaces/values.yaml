namespaces: [ml, research]
rayFilesNamespaces: [research]
