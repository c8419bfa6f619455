// Calls, objects, arrays, sorting, strings, regular expressions and JSON, in ES5.
function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
print(fib(26));

function tree(depth) { return depth ? { left: tree(depth - 1), right: tree(depth - 1) } : {}; }
function count(node) { return node.left ? 1 + count(node.left) + count(node.right) : 1; }
print(count(tree(14)));

var seed = 1, numbers = [];
for (var i = 0; i < 10000; i++) numbers.push(seed = seed * 16807 % 2147483647);
numbers.sort(function (a, b) { return a - b; });
print(numbers[500]);

var words = numbers.slice(0, 2000).map(function (n) { return "w" + n.toString(16); });
print(words.filter(function (word) { return /[a-f]{2}\d+$/.test(word); }).length);
print(JSON.parse(JSON.stringify({ words: words, tree: tree(10) })).words[7]);
