"""From a NumPy array to JSON and back: python cjson_numpy.py CJSON_SOURCE"""

import sys
from pathlib import Path

import numpy as np

import ferrule

cjson = ferrule.load_c(Path(sys.argv[1], "cJSON.c"))

tree = cjson.cJSON_CreateDoubleArray(np.linspace(0, 1, 5), 5)
text = cjson.cJSON_PrintUnformatted(tree)
print(text)

parsed = cjson.cJSON_Parse(text)
numbers, item = [], parsed.child
while item:
    numbers.append(item.valuedouble)
    item = item.next
print(np.sum(numbers))

cjson.cJSON_Delete(parsed)
try:
    print(parsed.child)
except ferrule.Fault as fault:
    print(fault.kind)
