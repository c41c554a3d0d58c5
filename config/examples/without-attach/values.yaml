withoutAttach: true
