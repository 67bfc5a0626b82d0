def divide(by):
    return 1 / by
