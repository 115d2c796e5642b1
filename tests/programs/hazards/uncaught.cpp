int main(int count, char **) { return count == 1 ? throw count : 0; }
