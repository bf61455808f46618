// Package docstest checks the manual: its links resolve, and its examples do what it shows.
//
// The fenced blocks of a page are taken in order, in one directory:
//
//   - A block that follows a file name and a colon is saved under that name.
//   - An sh block must succeed. So must each command of a console block, which must also print the lines below it.
//   - A php, python or js block is added to the page's worker, which must then start and stop cleanly.
//   - The go blocks run last, as one program, which must print what each "// prints:" comment says.
//   - A shell block that follows the line "<!-- not run: REASON -->" has only its syntax checked.
package docstest
