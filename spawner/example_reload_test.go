package spawner_test

import (
	"context"
	"fmt"
	"log"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

func ExamplePool_Reload() {
	const script = `
		require '../sdk/php/autoload.php';
		$worker = new Wproto\Worker();
		$worker->handle('release', fn () => getenv('RELEASE'));
		$worker->run();`
	ctx := context.Background()
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "-r", script}, Env: []string{"RELEASE=old"}})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	fmt.Println(wproto.Call[string](ctx, pool, "release", nil))

	if err := pool.Reload(ctx, spawner.Config{Env: []string{"RELEASE=new"}}); err != nil {
		fmt.Println("still on the old release:", err)
	}
	fmt.Println(wproto.Call[string](ctx, pool, "release", nil))
	// Output:
	// old <nil>
	// new <nil>
}
