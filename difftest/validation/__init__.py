"""Translation validation: does what a compiler made of a function do only what the function allows?"""
