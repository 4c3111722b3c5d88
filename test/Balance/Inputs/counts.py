"""Reads the same counts from many spellings, refuses bad ones, and collects some."""

import io
import pathlib
import re
import subprocess
import sys

import numpy as np

COUNTS = [1200, 0, 300, 500]


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


GOOD = [
    "1200\n0\n300\n500",
    "\ufeffcount\r\n1200\r\n0\r\n300\r\n500\r\n\r\n",
    "1200\r0\r300\r500\r",
    "# saved by numpy\n1.2e+03\n0.0e+00\n3.0e+02\n5.0e+02\n",
    "0.600\n0.000\n0.150\n0.250\n",
    "1.200\n0.000\n0.300\n0.500\n",
    "0,1200\n1,0\n2,300\n3,500\n",
    ",0\n0,1200\n1,0\n2,300\n3,500\n",
    "id count\n  3   500\n  0  1200\n  2   300\n",
    "0: 1200\n2: 300\n3: 500\n",
    "count|row\n1200|0\n300|2\n500|3\n",
    "Token counts, 2024\n\nindex;count;\n0;1.200;\n;;\n2;300;\n3;500;\n",
    "sep=;\n0;12,0\n2;3,0\n3;5,0\n",
    '"id","count"\n"0","1,200"\n"2","300"\n"3","500"\n',
    'token,token_id,frequency\n",",0,1200\n"a ""b""",2,300\n7,3,500\n',
    'token\tid\tcount\n"\t0\t1200\n#\t2\t300\n[\t3\t500\n',
    "0\t1\u00a0200\n2\t300\n3\t500\n".encode("utf-16"),
    "token,id,count\n,,times\na,0,1200\nb,2,300\nc,3,500\n",
    "Lookups, by row\n1200\n0\n300\n500\n",
    "[1200, 0, 300, 500]\n",
    "1200 0 300 500",
    npy(np.array(COUNTS, ">u2")),
    npy(np.array([COUNTS], np.float32).T),
    npy(np.array([[3, 500], [0, 1200], [2, 300]])),
]
NAMED = [
    ("id,weight,uses\n0,1,1200\n2,1,300\n3,1,500\n", "column=uses"),
    ("a,b,c\n7,1200,0\n7,300,2\n7,500,3\n", "column=b index-column=c"),
    ("0,7,1200\n2,7,300\n3,7,500\n", "column=3 index-column=1"),
]
BAD = [
    ("1\n2\n3\n", "counts:3: the counts end after 3 rows, but the dimension has 4"),
    ("1\n2\n3\n4\n5\n", "counts:5: this is count 5, but the dimension has 4 rows"),
    ("n/a\n2\n3\n4\n", "(line 1, 'n/a', was taken for a header)"),
    ("0,1\n1,2\n", "counts:2: the counts end after 2 rows"),
    ("1\n\n-2\n3\n4\n", "counts:3: the count -2 is negative"),
    ("1\n2\nmany\n4\n", "counts:3: the count 'many' is not a number"),
    ("1\nnan\n3\n4\n", "counts:2: the count 'nan' is not a number"),
    ("id,count\n0,x\n1,2\n2,2\n3,2\n", "counts:2: the count 'x' is not a number"),
    ("id,count\n0,\n1,\n2,\n3,\n", "counts:2: the count '' is not a number"),
    ("id\n0\n1\n2\n3\n", "counts:2: the only column is 'id'; expected counts"),
    ("0,1\nx,2\n", "counts:2: the index 'x' is not a number"),
    ("1,5\n2,5\n3,5\n4,5\n", "counts:4: there is no row 4; the dimension has 4, counted from 0"),
    ("0,5\n2,5\n2,5\n", "counts:3: row 2 has a count already"),
    ("0,5\n1\n", "counts:2: '1' has 1 fields, but the first line of counts has 2"),
    ("0,5,1\n1,5,1\n", "counts:2: the line before has 3 fields"),
    ("row,n_dims,total\n0,64,9\n", "in the column 'n_dims' or 'total'; name one with column="),
    ("id,weight,uses\n0,0.5,9\n", "in the column 'weight' or 'uses'; name one with column="),
    ("0\n0\n0\n0\n", "all the counts are zero"),
    ("", "counts:1: no line of counts"),
    (b"\x7fELF\0\0", "counts: not .npy, CSV or text"),
    (npy(np.ones(5)), "counts: it is f64[5]; expected 4 counts"),
    (npy(np.array([1, 1, -1, 1])), "counts: at index 2: the count -1 is negative"),
    (npy(np.array([1, np.nan, 1, 1])), "counts: at index 1: the count nan is not a number"),
]


def balance(contents, options=""):
    pathlib.Path("counts").write_bytes(contents.encode() if isinstance(contents, str) else contents)
    command = ["shard-opt", sys.argv[1], f"--spmd-balance=argument=0 counts=counts {options}"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


for contents, options in [(contents, "") for contents in GOOD] + NAMED:
    run = balance(contents, options)
    assert run.returncode == 0, (contents, run.stderr)
    # Each shard starts with one row, so its load is that row's fraction.
    before = re.search(r"before = \[(.*?)\]", run.stdout)[1].split(",")
    assert np.allclose(np.float64(before), np.divide(COUNTS, sum(COUNTS))), (contents, before)
for contents, message in BAD:
    run = balance(contents)
    assert run.returncode == 1 and message in run.stderr, (contents, run.stderr)

np.savez("a.npz", np.zeros(4, np.float32), np.int32([0, 0, 3]))
np.savez("b.npz", np.zeros(4, np.float32), np.int32([-1, 2, 2]))
for name, load in (("seen.npy", np.load), ("seen.txt", np.loadtxt)):
    flags = ["--argument=0", f"--counts={name}", "--inputs=a.npz", "--inputs=b.npz"]
    subprocess.run(["shard-run", sys.argv[1], *flags], check=True)
    assert list(load(name)) == [3, 2, 2, 3], load(name)
