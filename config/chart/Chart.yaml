apiVersion: v2
name: logcollection
description: Keeps every log of a batch workload, and reports where its status is wrong
version: 0.2.0
appVersion: 0.2.0
