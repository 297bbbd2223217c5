task:
  name: pairs
