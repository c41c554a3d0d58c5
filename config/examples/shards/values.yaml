store:
  url: s3://my-bucket/logs
  secretName: logcollection-store
shards: {default: 2, large: 1}
