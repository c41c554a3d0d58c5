image:
  repository: registry.example.com/logcollection
