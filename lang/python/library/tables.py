def call(state, function, name, arguments, keywords):
    from chad.lang.python.values.classes import MISSING

    return MISSING
