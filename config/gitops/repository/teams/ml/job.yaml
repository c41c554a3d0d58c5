apiVersion: batch/v1
kind: Job
metadata:
  name: train-1
  labels:
    app: train
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.37
          command: [echo, training]
